//! Starts tools and watches over them.
