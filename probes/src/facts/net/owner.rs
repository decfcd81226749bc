//! Who owns a listener, on TCP or on a Unix socket.
