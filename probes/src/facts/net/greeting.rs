//! What a listener said when it was greeted, and which service that shows it to be.
