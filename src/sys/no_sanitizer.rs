//! For a system on which the library does not look for the host's sanitizers.

pub const ANNOTATIONS: [crate::sys::Annotation; 3] = [None; 3];
