//! Thread-local variables that have no destructor, which would keep a plugin from being unloaded.

/// Declares a thread-local with a constant initial value.
macro_rules! const_thread_local {
    (static $name:ident: $type:ty = $value:expr;) => {
        cfg_select! {
            all(windows, target_env = "gnu") => {
                #[unsafe(link_section = ".tls$")]
                static $name: $crate::sys::thread_local::ImageLocal<$type> =
                    // SAFETY: the static is in the TLS section.
                    unsafe { $crate::sys::thread_local::ImageLocal::new($value) };
            }
            _ => { std::thread_local! { static $name: $type = const { $value }; } }
        }
    };
}
#[cfg(all(windows, target_env = "gnu"))]
pub use super::os::image_local::ImageLocal;
pub(crate) use const_thread_local;
