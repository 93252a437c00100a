//! The C ABI. It only validates and converts arguments. The comments on public items here
//! become those of `include/bobbin.h`, whose opening comment has the rules that make each call safe.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod boundary;
mod hooks;
pub mod status;

pub mod config;
pub mod pool;
pub mod submit;

pub mod completions;
pub mod current;
pub mod future;
pub mod group;
pub mod inspect;
pub mod parallel;
pub mod promise;
pub mod strand;
