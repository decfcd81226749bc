//! Signal dispositions.
