//! The tasks of a group or completion queue, in submit order, for cancelling them and for a waiting
//! worker to run them. Finished tasks are pruned lazily, so that workers never lock the list.

use std::{
    collections::VecDeque,
    mem,
    ops::{ControlFlow, Range},
};

use crate::{
    heap::shrink_if_sparse,
    sync::SpinMutex,
    sys::{fork::ForkGeneration, memory},
    task::{Phase, PoolId, Priority, TaskHeader, TaskRef},
};

const MIN_PRUNE_LEN: usize = 64;

struct Member {
    sequence: u64,
    task: TaskRef,
}

/// How far the workers of one pool have looked for queued members.
struct Search {
    pool: PoolId,
    /// For each priority, the sequence number of the next member to look at.
    next_sequence: [u64; 3],
    /// Members that the search has passed, and that have entered the queue since.
    requeued: VecDeque<TaskRef>,
}

// SAFETY: the pool's address is only compared.
unsafe impl Send for Search {}

#[derive(Default)]
pub struct Members {
    /// Has spare capacity for `reserved_count` members.
    members: Vec<Member>,
    reserved_count: usize,
    added_count: u64,
    prune_len: usize,
    /// No member outside these sequence numbers waits for dependencies or in a strand.
    waiting_sequences: Range<u64>,
    /// A waiting worker may have searched without being able to record that in `searches`.
    has_unrecorded_search: bool,
    /// Bit `p` is set once a member of priority `p` has been added.
    priorities: u8,
    searches: Vec<Search>,
    /// The handle has been freed. Members refer to their listener, so listing them would leak both.
    is_closed: bool,
}

impl Members {
    /// Returns the number of members ever added, which is the next one's sequence number.
    pub fn added_count(&self) -> u64 {
        self.added_count
    }

    /// Returns the number of members ever added, or reserved and not withdrawn.
    pub fn expected_count(&self) -> u64 {
        self.added_count + self.reserved_count as u64
    }

    /// Makes one [`Self::add`] infallible. Returns false if memory is exhausted. `count_finished`
    /// returns at most the number of members that have ever finished.
    #[inline]
    pub fn reserve(&mut self, count_finished: impl FnOnce() -> u64) -> bool {
        if self.members.len() >= self.prune_len {
            self.prune(self.added_count.saturating_sub(count_finished()));
        }
        let is_reserved = self.members.try_reserve(self.reserved_count + 1).is_ok();
        self.reserved_count += usize::from(is_reserved);
        is_reserved
    }

    pub fn withdraw(&mut self) {
        self.reserved_count -= 1;
    }

    /// Returns whether a waiting worker may have to look for the new member.
    #[inline]
    pub fn add(&mut self, task: &TaskHeader) -> bool {
        if !self.is_closed {
            self.members.push(Member { sequence: self.added_count, task: task.to_ref() });
        }
        self.reserved_count -= 1;
        self.added_count += 1;
        self.priorities |= 1 << task.priority as u8;
        let may_wait = task.prerequisites().is_some();
        if may_wait {
            self.waiting_sequences.end = self.added_count;
        }
        may_wait || self.has_unrecorded_search || !self.searches.is_empty()
    }

    /// Records that a scheduled or waiting member has entered the queue. Returns as [`Self::add`] does.
    pub fn requeue(&mut self, task: &TaskHeader) -> bool {
        let member_count = self.members.len();
        let Some(search) = self.searches.iter_mut().find(|search| search.pool == task.pool())
        else {
            return self.has_unrecorded_search;
        };
        if search.requeued.len() < member_count && search.requeued.try_reserve(1).is_ok() {
            search.requeued.push_back(task.to_ref());
        } else {
            (search.next_sequence, search.requeued) = Default::default();
        }
        true
    }

    /// Drops the finished members, if they are at least half of the list.
    #[inline(never)]
    pub fn prune(&mut self, pending_count: u64) {
        // Reading a task takes its cache line from the workers, which only freeing many repays.
        if pending_count <= self.members.len() as u64 / 2 {
            let prefetched = self.members.iter().take(2 * MIN_PRUNE_LEN);
            prefetched.for_each(|member| memory::prefetch_for_write::<TaskHeader>(&*member.task));
            self.members.retain(|member| member.task.state.phase() != Phase::Finished);
            let needed_len = self.members.len() + self.reserved_count;
            shrink_if_sparse(&mut self.members, needed_len);
        }
        self.prune_len = MIN_PRUNE_LEN.max(2 * self.members.len());
    }

    /// Removes every member, and returns them to be dropped outside the lock.
    pub fn clear(&mut self) -> impl Sized + use<> {
        (self.prune_len, self.priorities) = (MIN_PRUNE_LEN, 0);
        // A submit in progress needs the capacity that it has reserved.
        let members =
            if self.reserved_count == 0 { mem::take(&mut self.members) } else { Vec::new() };
        self.members.clear();
        (members, mem::take(&mut self.searches))
    }

    pub fn close(&mut self) -> impl Sized + use<> {
        self.is_closed = true;
        self.clear()
    }

    /// Returns the members from `sequence` onwards, with their sequence numbers.
    pub fn iter_from(&self, sequence: u64) -> impl Iterator<Item = (u64, &TaskRef)> {
        let start = self.members.partition_point(|member| member.sequence < sequence);
        self.members[start..].iter().map(|member| (member.sequence, &member.task))
    }

    /// Returns a member that is queued in `pool`, by priority and then in submit order. Over all
    /// calls, each member is looked at a constant number of times.
    pub fn find_queued(&mut self, pool: PoolId) -> Option<TaskRef> {
        let index = self.searches.iter().position(|search| search.pool == pool);
        let mut search = match index {
            Some(index) => self.searches.swap_remove(index),
            None => Search { pool, next_sequence: [0; 3], requeued: VecDeque::new() },
        };
        let found = self.continue_search(&mut search);
        // Without memory, the next search starts again from the beginning.
        if self.searches.try_reserve(1).is_ok() {
            self.searches.push(search);
        } else {
            self.has_unrecorded_search = true;
        }
        found
    }

    /// See `Awaited::find_waiting`.
    pub fn find_waiting(&mut self, cursor: &mut u64) -> Option<TaskRef> {
        let Range { start, end } = self.waiting_sequences;
        let found = (self.iter_from(start.max(*cursor)))
            .take_while(|&(sequence, _)| sequence < end)
            .find(|(_, task)| task.state.accepted_phase() == Phase::Waiting)
            .map(|(sequence, task)| (sequence, task.clone()));
        if *cursor <= start {
            self.waiting_sequences.start = found.as_ref().map_or(end, |&(sequence, _)| sequence);
        }
        *cursor = found.as_ref().map_or(end, |(sequence, _)| sequence + 1);
        found.map(|(_, task)| task)
    }

    fn continue_search(&self, search: &mut Search) -> Option<TaskRef> {
        let is_queued = |task: &TaskRef| task.state.accepted_phase() == Phase::Queued;
        while search.requeued.pop_front_if(|task| !is_queued(task)).is_some() {}
        let priorities = Priority::HIGH_TO_LOW.into_iter();
        let found =
            priorities.filter(|&p| self.priorities & 1 << p as u8 != 0).find_map(|priority| {
                let next_sequence = &mut search.next_sequence[priority as usize];
                let found = self.iter_from(*next_sequence).find(|(_, task)| {
                    task.priority == priority && task.pool() == search.pool && is_queued(task)
                });
                *next_sequence = found.map_or(self.added_count, |(sequence, _)| sequence);
                found.map(|(_, task)| task)
            });
        found.or(search.requeued.front()).cloned()
    }
}

/// Passes `visit` each unfinished member of the list inside `state`, with the lock released.
pub fn visit_unfinished<S: AsRef<Members>>(
    state: &SpinMutex<S>,
    generation: ForkGeneration,
    visit: &mut dyn FnMut(&TaskRef) -> ControlFlow<()>,
) {
    let find_next = |sequence| {
        let state = state.lock();
        let mut members = state.as_ref().iter_from(sequence);
        let (sequence, task) = members.find(|(_, task)| task.state.phase() != Phase::Finished)?;
        Some((sequence + 1, task.clone()))
    };
    let mut sequence = 0;
    while !generation.has_forked()
        && let Some((next_sequence, task)) = find_next(sequence)
        && visit(&task).is_continue()
    {
        sequence = next_sequence;
    }
}

impl AsRef<Members> for Members {
    fn as_ref(&self) -> &Members {
        self
    }
}
