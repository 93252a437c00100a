//! Annotations for the host's sanitizers, which cannot see into uninstrumented code.

use super::{Annotation, os::sanitizer::ANNOTATIONS};

/// Returns whether AddressSanitizer or LeakSanitizer is present, which check only memory from `malloc`.
#[inline]
pub fn checks_addresses() -> bool {
    ANNOTATIONS[2].is_some()
}

/// Returns whether ThreadSanitizer is present.
pub fn checks_threads() -> bool {
    ANNOTATIONS[0].is_some()
}

/// Tells ThreadSanitizer that what came before each [`release`] of `object` happens before what follows.
#[inline]
pub fn acquire<T>(object: &T) {
    annotate(ANNOTATIONS[0], object);
}

#[inline]
pub fn release<T>(object: &T) {
    annotate(ANNOTATIONS[1], object);
}

#[inline]
fn annotate<T>(annotation: Annotation, object: *const T) {
    if let Some(annotation) = annotation {
        std::hint::cold_path();
        // SAFETY: the sanitizer uses the address only as a key.
        unsafe { annotation(object.cast()) }
    }
}
