//! The work-stealing deque in isolation. Under loom it has two slots, and the second job is private.

use std::{num::NonZero, ptr::NonNull};

use bobbin::internals::{
    Arc, Deadline, Spin,
    deque::{Deque, Owner, Pushed},
};

use crate::{RacyCounter, explore, spawn};

/// Returns a distinct, even job address for each `index`.
fn create_job(index: usize) -> NonNull<()> {
    NonNull::without_provenance(NonZero::new(2 * index + 2).unwrap())
}

/// Returns `N` owners, and their deques, which the caller must keep until every thread has exited.
fn create_owners<const N: usize>() -> ([Owner; N], [Arc<Deque>; N]) {
    let deques = [(); N].map(|()| Arc::try_new(Deque::new().unwrap()).unwrap());
    // SAFETY: each deque is new, and the caller keeps them alive.
    (deques.clone().map(|deque| unsafe { Owner::new(deque) }), deques)
}

/// Takes back the newest job and returns true; or waits until its thief has completed it.
fn join_newest(owner: &Owner) -> bool {
    let is_popped = owner.pop();
    while !is_popped && !owner.pop_completed() {
        if let Some(thief) = owner.newest_slot().thief() {
            let key = thief.progress.prepare_wait();
            if owner.newest_slot().thief().is_some() {
                thief.progress.wait(key, Deadline::NEVER, Spin::NEVER);
            }
        }
    }
    is_popped
}

/// The second push reuses the slot and the job address, so a thief's read of the first is stale.
#[test]
fn job_runs_once_and_synchronizes_with_push_and_join() {
    explore(3, || {
        let (([owner, thief], deques), counter) = (create_owners(), RacyCounter::new());
        let (victim, thief_counter) = (deques[0].clone(), counter.clone());
        let thread = spawn(move || {
            if let Some(stolen) = thief.steal(&victim) {
                thief_counter.add(1);
                thief.complete(stolen);
            }
        });
        for run_count in 0..2 {
            assert_eq!(counter.get(), run_count);
            owner.push(create_job(0));
            if join_newest(&owner) {
                counter.add(1);
            }
        }
        assert_eq!((counter.get(), owner.pending_count()), (2, 0));
        thread.join().unwrap();
    });
}

#[test]
fn two_thieves_take_distinct_jobs_oldest_first() {
    explore(2, || {
        let ([owner, first_thief, second_thief], deques) = create_owners();
        (0..2).for_each(|index| _ = owner.push(create_job(index)));
        assert!(owner.push(create_job(2)) == Pushed::Full);
        let threads = [first_thief, second_thief].map(|thief| {
            let victim = deques[0].clone();
            spawn(move || {
                let stolen = thief.steal(&victim)?;
                let address = stolen.job.addr();
                thief.complete(stolen);
                Some(address)
            })
        });
        let stolen_count = (0..2).filter(|_| !join_newest(&owner)).count();
        let mut actual =
            Vec::from_iter(threads.into_iter().flat_map(|thread| thread.join().unwrap()));
        actual.sort();
        assert_eq!(actual, Vec::from_iter((0..stolen_count).map(|index| create_job(index).addr())));
    });
}

#[test]
fn idle_thread_sees_job_or_push_reports_it() {
    explore(3, || {
        let ([owner], [deque]) = create_owners();
        assert!(owner.push(create_job(0)) == Pushed::MustNotify);
        assert!(owner.pop());
        let idle_thread = spawn(move || deque.request_push_notification());
        let must_notify = owner.push(create_job(0)) == Pushed::MustNotify;
        assert!(idle_thread.join().unwrap() || must_notify);
    });
}

/// Both of the thief's jobs have one address, as two forks from the same stack depth do.
#[test]
fn waiting_owner_steals_only_descendants_of_its_job() {
    explore(3, || {
        let (([owner, thief], deques), completed_count) = (create_owners(), RacyCounter::new());
        owner.push(create_job(0));
        let (stolen, waiter_count) = (thief.steal(&deques[0]).unwrap(), completed_count.clone());
        let waiter = spawn(move || {
            if let Some(descendant) = owner.steal_descendant() {
                assert_eq!(waiter_count.get(), 0);
                owner.complete(descendant);
            }
        });
        thief.push(create_job(1));
        join_newest(&thief);
        thief.complete(stolen);
        completed_count.add(1);
        thief.push(create_job(1));
        waiter.join().unwrap();
        assert!(thief.pop());
    });
}

/// The owner pops and pushes its private job while a thief is publishing that job.
#[test]
fn private_job_runs_once_and_synchronizes_with_push_and_join() {
    explore(3, || {
        let (([owner, thief], deques), counter) = (create_owners(), RacyCounter::new());
        owner.push(create_job(0));
        owner.push(create_job(1));
        let public_job = thief.steal(&deques[0]).unwrap();
        thief.complete(public_job);
        let (victim, thief_counter) = (deques[0].clone(), counter.clone());
        let thread = spawn(move || {
            if let Some(stolen) = thief.steal(&victim) {
                assert_eq!(stolen.job, create_job(1));
                thief_counter.add(1);
                thief.complete(stolen);
            }
        });
        for run_count in 1..=2 {
            if join_newest(&owner) {
                counter.add(1);
            }
            assert_eq!(counter.get(), run_count);
            if run_count == 1 {
                owner.push(create_job(1));
            }
        }
        thread.join().unwrap();
        assert!(!join_newest(&owner));
    });
}

#[test]
fn private_push_is_stolen_with_its_data_or_reported() {
    explore(3, || {
        let (([owner, thief], deques), counter) = (create_owners(), RacyCounter::new());
        owner.push(create_job(0));
        let (victim, thief_counter) = (deques[0].clone(), counter.clone());
        let idle_thread = spawn(move || {
            thief.complete(thief.steal(&victim).unwrap());
            victim.request_push_notification() && {
                assert_eq!(thief.steal(&victim).unwrap().job, create_job(1));
                thief_counter.get() == 1
            }
        });
        counter.add(1);
        let must_notify = owner.push(create_job(1)) == Pushed::MustNotify;
        assert!(idle_thread.join().unwrap() || must_notify);
    });
}
