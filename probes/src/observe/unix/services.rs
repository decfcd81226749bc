pub use crate::facts::net::signatures::by_socket_name as named; // TRANSITION
