//! Another Rust archive for a program to link. It allocates, starts a thread and unwinds, so it
//! needs the same parts of Rust's runtime as bobbin does.

#[unsafe(no_mangle)]
pub extern "C" fn other_archive_catch_panic(value: i32) -> i32 {
    let thread = std::thread::spawn(move || std::panic::resume_unwind(Box::new(value)));
    let payload = thread.join().unwrap_err();
    *payload.downcast().unwrap()
}
