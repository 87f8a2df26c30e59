//! Lets only as many calls run at once as the process has file descriptors for.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use rustix::process::{Resource, getrlimit};
use tokio::sync::oneshot;

use crate::store::lock;

/// A running command holds up to eight. The other half is for clients, servers and the log.
const DESCRIPTORS_PER_TURN: usize = 16;
const MAX_TURNS: usize = 256;

type Person = Option<String>;

pub(super) struct Queue {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lanes: HashMap<Person, Lane>,
    running: usize,
    arrivals: u64,
}

#[derive(Default)]
struct Lane {
    running: usize,
    waiting: VecDeque<(u64, oneshot::Sender<Turn>)>,
}

/// Leave to run, until it is dropped.
pub(super) struct Turn(Arc<Queue>, Person);

/// How many files and connections this process may have open.
pub(crate) fn descriptors() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

impl Queue {
    pub(super) fn new() -> Self {
        let capacity = (descriptors() / DESCRIPTORS_PER_TURN).clamp(2, MAX_TURNS);
        Self { capacity, state: Mutex::default() }
    }

    pub(super) async fn turn(self: &Arc<Self>, person: Person) -> Option<Turn> {
        let (give, turn) = oneshot::channel();
        {
            let mut state = lock(&self.state);
            state.arrivals += 1;
            let arrival = state.arrivals;
            state.lanes.entry(person).or_default().waiting.push_back((arrival, give));
        }
        self.admit();
        turn.await.ok()
    }

    /// A turn is handed over outside the lock, since one that is not taken comes straight back.
    fn admit(self: &Arc<Self>) {
        while let Some((person, give)) = self.next() {
            drop(give.send(Turn(self.clone(), person)));
        }
    }

    /// The oldest call of whoever has the fewest running. No one person gets the last quarter.
    fn next(&self) -> Option<(Person, oneshot::Sender<Turn>)> {
        let mut guard = lock(&self.state);
        let State { lanes, running, .. } = &mut *guard;
        if *running >= self.capacity {
            return None;
        }
        lanes.retain(|_, lane| {
            while lane.waiting.front().is_some_and(|(_, give)| give.is_closed()) {
                lane.waiting.pop_front();
            }
            lane.running > 0 || !lane.waiting.is_empty()
        });
        let share = self.capacity - self.capacity.div_ceil(4);
        let (person, lane) = (lanes.iter_mut())
            .filter(|(person, lane)| person.is_none() || lane.running < share)
            .filter(|(_, lane)| !lane.waiting.is_empty())
            .min_by_key(|(_, lane)| (lane.running, lane.waiting.front().map(|first| first.0)))?;
        let (_, give) = lane.waiting.pop_front()?;
        lane.running += 1;
        *running += 1;
        Some((person.clone(), give))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        {
            let mut state = lock(&self.0.state);
            state.running -= 1;
            state.lanes.get_mut(&self.1).into_iter().for_each(|lane| lane.running -= 1);
        }
        self.0.admit();
    }
}
