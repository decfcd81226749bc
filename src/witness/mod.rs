//! The outside half: decoys on the host, and the record of what reached them.
