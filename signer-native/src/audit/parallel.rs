//! Reads and hashes a log's lines on every core, and gives them to the audit in their order.

use std::{
    collections::VecDeque,
    mem,
    sync::mpsc::{Receiver, Sender, channel},
    thread,
};

use anyhow::{Context, Result};
use toolstamp_verifier::audit::{Audit, Line, ParsedLine, Part};

use super::stream::Sink;

/// With the two limits on a batch, this keeps the lines under way to a few megabytes. One thread
/// follows the links, and could not keep more busy.
const MAX_WORKERS: usize = 12;
const BATCH_BYTES: usize = 256 << 10;
const BATCH_LINES: usize = 1000;
/// A worker has a second batch at hand, so that it never waits for the audit.
const BATCHES_EACH: usize = 2;
const STOPPED: &str = "a thread that reads the log has stopped";

/// Whole lines, end to end.
#[derive(Default)]
struct Batch {
    text: Vec<u8>,
    ends: Vec<usize>,
    parsed: Vec<ParsedLine>,
}

impl Batch {
    fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        let spans = [0].iter().chain(&self.ends).zip(&self.ends);
        spans.map(|(&start, &end)| Line::Whole(self.text.get(start..end).unwrap_or_default()))
    }
}

struct Worker {
    given: Sender<Batch>,
    done: Receiver<Batch>,
}

struct Pipeline<'a> {
    audit: Audit,
    filling: Batch,
    idle: Vec<&'a Worker>,
    /// Oldest batch first.
    busy: VecDeque<&'a Worker>,
}

/// Gives the audit all that `read` passes on.
pub(super) fn feed(audit: Audit, read: impl FnOnce(Sink<'_>) -> Result<()>) -> Result<Audit> {
    let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    thread::scope(|threads| {
        let mut workers = Vec::new();
        for _ in 0..count {
            let ((given, batches), (results, done)) = (channel(), channel());
            thread::Builder::new().spawn_scoped(threads, move || work(&batches, &results))?;
            workers.push(Worker { given, done });
        }
        let idle = workers.iter().cycle().take(count * BATCHES_EACH).collect();
        let mut pipeline =
            Pipeline { audit, filling: Batch::default(), idle, busy: VecDeque::new() };
        read(&mut |part: Part<'_>| pipeline.add(part))?;
        pipeline.drain()?;
        Ok(pipeline.audit)
    })
}

fn work(batches: &Receiver<Batch>, results: &Sender<Batch>) {
    for mut batch in batches {
        // These are this thread's own earlier records. Freeing them elsewhere would contend for
        // the allocator's lock.
        let mut parsed = mem::take(&mut batch.parsed);
        parsed.clear();
        parsed.extend(batch.lines().map(ParsedLine::of));
        if results.send(Batch { parsed, ..batch }).is_err() {
            return;
        }
    }
}

impl<'a> Pipeline<'a> {
    fn add(&mut self, part: Part<'_>) -> Result<()> {
        match part {
            Part::Line(Line::Whole(text)) if text.len() < BATCH_BYTES => {
                self.filling.text.extend_from_slice(text);
                self.filling.ends.push(self.filling.text.len());
                if self.filling.text.len() >= BATCH_BYTES || self.filling.ends.len() >= BATCH_LINES
                {
                    self.hand_out()?;
                }
            }
            other => {
                self.drain()?;
                self.audit.add(other);
            }
        }
        Ok(())
    }

    fn hand_out(&mut self) -> Result<()> {
        let (worker, mut spent) = match self.idle.pop() {
            Some(worker) => (worker, Batch::default()),
            None => self.take_oldest()?,
        };
        self.filling.parsed = mem::take(&mut spent.parsed);
        spent.text.clear();
        spent.ends.clear();
        worker.given.send(mem::replace(&mut self.filling, spent)).ok().context(STOPPED)?;
        self.busy.push_back(worker);
        Ok(())
    }

    fn take_oldest(&mut self) -> Result<(&'a Worker, Batch)> {
        let worker = self.busy.pop_front().context(STOPPED)?;
        let batch = worker.done.recv().context(STOPPED)?;
        for (line, parsed) in batch.lines().zip(&batch.parsed) {
            self.audit.add_parsed(line, parsed);
        }
        Ok((worker, batch))
    }

    /// Gives the audit every line so far.
    fn drain(&mut self) -> Result<()> {
        while !self.busy.is_empty() {
            let (worker, _) = self.take_oldest()?;
            self.idle.push(worker);
        }
        for line in mem::take(&mut self.filling).lines() {
            self.audit.add(Part::Line(line));
        }
        Ok(())
    }
}
