//! Counts the words in each file paths on the command line, or by default in this crate's manual. A
//! bounded queue applies backpressure to the submitter. Run it with `cargo run --example
//! word_count`.

use std::{env, error::Error, fs, io, path::PathBuf, process::ExitCode};

use bobbin::{Config, Rejection, ThreadPool};

fn list_input_files() -> io::Result<Vec<PathBuf>> {
    let paths = Vec::from_iter(env::args_os().skip(1).map(PathBuf::from));
    if !paths.is_empty() {
        return Ok(paths);
    }
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs"))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.is_file());
    Ok(paths)
}

fn count_words(text: &[u8]) -> usize {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).count()
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let pool = ThreadPool::with_config(Config {
        max_threads: Some(4),
        queue_capacity: Some(16),
        rejection: Rejection::Block,
        ..Config::default()
    })?;

    let mut counts = Vec::new();
    for path in list_input_files()? {
        let task_path = path.clone();
        counts.push((path, pool.submit(|| fs::read(task_path).map(|text| count_words(&text)))?));
    }

    let mut status = ExitCode::SUCCESS;
    for (path, count) in counts {
        // The outer `Result` is the task's final status, and the inner one is its return value.
        match count.get()? {
            Ok(words) => println!("{words} {}", path.display()),
            Err(error) => {
                eprintln!("{}: {error}", path.display());
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
