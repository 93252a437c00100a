//! Writing a trace as JSON in the Chrome Trace Event format, which Perfetto opens.

use std::{
    ffi::CStr,
    fmt::{self, Display},
    fs::File,
    io::{self, Write},
};

use crate::{
    error::{Ending, Error, Result, error},
    pool::Pool,
    scheduler::trace::{Events, Sample, TaskEvent, Trace, Track},
    sys::{cancellation::without_cancellation, output_file},
    text::decode_lossy,
};

const NO_MEMORY: Error = error!(NoMemory, "out of memory for writing the trace");
const BUFFER_SIZE: usize = 64 << 10;

/// Stops the pool's trace and writes it to `path`. If that fails, the pool keeps the events.
pub fn write_trace(pool: &Pool, path: &CStr) -> Result<()> {
    pool.consume_trace(|trace| {
        let events = || trace.shards.iter().flat_map(Events::tasks);
        let mut tracks = try_collect(events().map(|event| event.track))?;
        tracks.sort_unstable();
        tracks.dedup_by_key(|track| track.thread_id);
        // Only a trace with dependencies needs to look tasks up.
        let has_flows = trace.shards.iter().any(|shard| !shard.dependencies.is_empty());
        let mut runs = try_collect(events().filter(|event| has_flows && has_started(event)))?;
        runs.sort_unstable_by_key(|event| (event.task_id, event.start_time));
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(BUFFER_SIZE).map_err(|_| NO_MEMORY)?;

        let (pool_name, process_id) = (pool.thread_settings.name().to_bytes(), std::process::id());
        without_cancellation(|| {
            let output = BufferedFile { file: output_file::create(path)?, buffer };
            Writer { output, trace, pool_name, process_id }.write_document(&tracks, &runs)
        })
        .map_err(to_path_error)
    })
}

fn try_collect<T>(mut items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    items.try_fold(Vec::new(), |mut vector, item| {
        vector.try_reserve(1).map_err(|_| NO_MEMORY)?;
        vector.push(item);
        Ok(vector)
    })
}

fn has_started(event: &TaskEvent) -> bool {
    event.ending.is_none_or(Ending::has_run)
}

fn to_path_error(cause: io::Error) -> Error {
    let errno = cause.raw_os_error().unwrap_or(0);
    match cause.kind() {
        io::ErrorKind::NotFound => {
            error!(Invalid, "path cannot be written: no such directory, errno ({})", errno)
        }
        io::ErrorKind::PermissionDenied => {
            error!(Invalid, "path cannot be written: permission denied, errno ({})", errno)
        }
        io::ErrorKind::InvalidData => error!(Invalid, "path is not valid UTF-8"),
        io::ErrorKind::OutOfMemory => NO_MEMORY,
        _ => error!(Invalid, "path cannot be written: errno ({})", errno),
    }
}

/// As `BufWriter`, which aborts if it cannot allocate its buffer.
struct BufferedFile {
    file: File,
    buffer: Vec<u8>,
}

impl Write for BufferedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == BUFFER_SIZE {
            self.flush()?;
        }
        self.buffer.write(&bytes[..bytes.len().min(BUFFER_SIZE - self.buffer.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.buffer).map(|()| self.buffer.clear())
    }
}

struct Writer<'a> {
    output: BufferedFile,
    trace: &'a Trace,
    pool_name: &'a [u8],
    process_id: u32,
}

impl Writer<'_> {
    /// `runs` is sorted by task ID.
    fn write_document(&mut self, tracks: &[Track], runs: &[&TaskEvent]) -> io::Result<()> {
        let (trace, pid, name) = (self.trace, self.process_id, escape_json(self.pool_name));
        let dropped_count: u64 = trace.shards.iter().map(|shard| shard.dropped_count).sum();
        writeln!(
            self.output,
            r#"{{"otherData":{{"dropped_event_count":{dropped_count},"dropped_sample_count":{}}},"#,
            trace.dropped_sample_count
        )?;
        writeln!(self.output, r#""displayTimeUnit":"ns","traceEvents":["#)?;
        // Viewers do not show `otherData`, so the process name repeats the count.
        let note = fmt::from_fn(|f| match dropped_count {
            0 => Ok(()),
            _ => write!(f, " ({dropped_count} events dropped)"),
        });
        write!(
            self.output,
            r#"{{"ph":"M","pid":{pid},"name":"process_name","args":{{"name":"{name}{note}"}}}}"#
        )?;
        tracks.iter().try_for_each(|&track| self.write_track_name(track))?;
        trace.samples.iter().try_for_each(|sample| self.write_sample(sample))?;
        for shard in &trace.shards {
            shard.tasks().try_for_each(|event| self.write_task(shard, event))?;
        }
        // A periodic task has several runs, of which the last releases its dependents.
        let find_run = |id| {
            let end = runs.partition_point(|event| event.task_id <= Some(id));
            runs[..end].last().filter(|event| event.task_id == Some(id))
        };
        let edges = trace.shards.iter().flat_map(|shard| &shard.dependencies);
        let flows =
            edges.filter_map(|edge| find_run(edge.dependency).zip(find_run(edge.dependent)));
        for (flow_id, (source, target)) in (1_u64..).zip(flows) {
            for (phase, event) in [('s', source), ('f', target)] {
                self.write_common_fields(phase, "dependency", event)?;
                write!(self.output, r#","cat":"dependency","bp":"e","id":{flow_id}}}"#)?;
            }
        }
        writeln!(self.output, "\n]}}")?;
        self.output.flush()
    }

    fn start_event(&mut self, phase: char, name: impl Display) -> io::Result<()> {
        let pid = self.process_id;
        write!(self.output, ",\n{{\"ph\":\"{phase}\",\"pid\":{pid},\"name\":\"{name}\"")
    }

    fn write_common_fields(
        &mut self,
        phase: char,
        name: impl Display,
        event: &TaskEvent,
    ) -> io::Result<()> {
        self.start_event(phase, name)?;
        let timestamp = to_microseconds(event.start_time);
        write!(self.output, r#","tid":{},"ts":{timestamp}"#, event.track.thread_id)
    }

    fn write_track_name(&mut self, Track { thread_id, worker_index }: Track) -> io::Result<()> {
        let name = fmt::from_fn(|f| match worker_index {
            Track::NOT_A_WORKER => f.write_str("other thread"),
            _ => write!(f, "worker {worker_index}"),
        });
        self.start_event('M', "thread_name")?;
        write!(self.output, r#","tid":{thread_id},"args":{{"name":"{name}"}}}}"#)
    }

    fn write_sample(&mut self, sample: &Sample) -> io::Result<()> {
        let timestamp = to_microseconds(sample.time);
        for (name, value) in
            [("queue_length", sample.queue_length), ("thread_count", sample.thread_count as u64)]
        {
            self.start_event('C', name)?;
            write!(self.output, r#","ts":{timestamp},"args":{{"value":{value}}}}}"#)?;
        }
        Ok(())
    }

    fn write_task(&mut self, shard: &Events, event: &TaskEvent) -> io::Result<()> {
        let name = escape_json(shard.get_label(event.label_key).unwrap_or(c"task").to_bytes());
        if has_started(event) {
            let stop_time = self.trace.stop_time.filter(|_| event.ending.is_none());
            let duration = to_microseconds(stop_time.unwrap_or(event.end_time) - event.start_time);
            self.write_common_fields('X', name, event)?;
            write!(self.output, r#","dur":{duration}"#)?;
        } else {
            self.write_common_fields('i', name, event)?;
            write!(self.output, r#","s":"t""#)?;
        }
        write!(
            self.output,
            r#","cat":"task","args":{{"status":"{}","function":"{:#x}""#,
            event.ending.map_or("running", Ending::name),
            event.function_address
        )?;
        if event.due_time != 0 {
            let queue_wait = to_microseconds(event.start_time - event.due_time);
            write!(self.output, r#","queue_wait_us":{queue_wait}"#)?;
        }
        self.output.write_all(b"}}")
    }
}

/// Displays `nanos` exactly. A negative value becomes zero.
fn to_microseconds(nanos: i64) -> impl Display {
    let nanos = nanos.max(0);
    fmt::from_fn(move |f| write!(f, "{}.{:03}", nanos / 1000, nanos % 1000))
}

/// Displays `bytes` as the contents of a JSON string.
fn escape_json(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |f| {
        decode_lossy(bytes).try_for_each(|character| match character {
            '"' | '\\' => write!(f, "\\{character}"),
            ..' ' => write!(f, "\\u{:04x}", u32::from(character)),
            _ => character.fmt(f),
        })
    })
}
