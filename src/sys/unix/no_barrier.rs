//! For a system without a process-wide memory barrier. Both sides of each race then use fences.

pub fn is_registration_cheap() -> bool {
    false
}

pub fn register() -> bool {
    false
}

pub fn fence_all_threads() -> bool {
    false
}
