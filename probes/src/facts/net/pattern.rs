//! How the data files describe a reply.
