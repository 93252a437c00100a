//! The entry points of the host's sanitizers.

use crate::sys::Annotation;

// Weak references, which stable Rust has no syntax for. They are null without the sanitizer, and
// unlike `dlsym` they take no loader lock.
std::arch::global_asm!(
    ".weak __tsan_acquire",
    ".weak __tsan_release",
    ".weak __lsan_do_leak_check",
    ".pushsection .data.rel.ro.bobbin_sanitizer, \"aw\"",
    ".balign 8",
    ".weak bobbin_sanitizer_annotations",
    ".hidden bobbin_sanitizer_annotations",
    "bobbin_sanitizer_annotations:",
    ".dc.a __tsan_acquire",
    ".dc.a __tsan_release",
    ".dc.a __lsan_do_leak_check",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "bobbin_sanitizer_annotations"]
    pub safe static ANNOTATIONS: [Annotation; 3];
}
