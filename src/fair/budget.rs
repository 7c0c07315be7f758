//! An amount, such as bytes of memory, that tasks take turns to hold.
//!
//! One task at a time may overdraw it. So one that needs more than its share gets through, and tasks that each hold a
//! part and wait for the rest cannot block each other for good.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::{Flow, Shares, Turns};

#[derive(Clone)]
pub struct Budget(Arc<Mutex<State>>);

struct State {
    shares: Shares,
    is_overdrawn: bool,
    waiting: Turns<(usize, oneshot::Sender<Permit>)>,
}

/// Dropping it gives back what it holds.
pub struct Permit {
    budget: Budget,
    flow: Flow,
    amount: usize,
    is_overdraft: bool,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        let state = State { shares: Shares::new(total), is_overdrawn: false, waiting: Turns::default() };
        Self(Arc::new(Mutex::new(state)))
    }

    /// A permit for nothing yet.
    pub fn open(&self, flow: Flow) -> Permit {
        Permit { budget: self.clone(), flow, amount: 0, is_overdraft: false }
    }

    pub async fn take(&self, flow: Flow, amount: usize) -> Permit {
        let mut permit = self.open(flow);
        permit.grow(amount).await;
        permit
    }

    fn serve(&self, mut state: MutexGuard<'_, State>) {
        let State { shares, is_overdrawn, waiting } = &mut *state;
        let mut granted = Vec::new();
        while let Some((flow, (amount, waiter))) = waiting
            .next(|flow, (amount, waiter)| waiter.is_closed() || *amount <= shares.left_for(flow) || !*is_overdrawn)
        {
            if waiter.is_closed() {
                continue;
            }
            let mut permit = self.open(flow);
            if amount <= shares.left_for(flow) {
                shares.take(flow, amount);
                permit.amount = amount;
            } else {
                (*is_overdrawn, permit.is_overdraft) = (true, true);
            }
            granted.push((waiter, permit));
        }
        // A permit that nobody waits for any more is dropped, which needs the lock.
        drop(state);
        for (waiter, permit) in granted {
            let _ = waiter.send(permit);
        }
    }
}

impl Permit {
    /// Takes more if the flow's share has room for it.
    pub fn try_grow(&mut self, amount: usize) -> bool {
        let mut state = self.budget.0.lock();
        let has_room = state.waiting.is_empty() && amount <= state.shares.left_for(self.flow);
        if has_room {
            state.shares.take(self.flow, amount);
            self.amount += amount;
        }
        has_room
    }

    pub async fn grow(&mut self, amount: usize) {
        if self.is_overdraft || self.try_grow(amount) {
            return;
        }
        let (waiter, granted) = oneshot::channel();
        {
            let mut state = self.budget.0.lock();
            state.waiting.push(self.flow, (amount, waiter));
            self.budget.serve(state);
        }
        if let Ok(mut more) = granted.await {
            self.amount += std::mem::take(&mut more.amount);
            self.is_overdraft = std::mem::take(&mut more.is_overdraft);
        }
    }

    /// Whether someone waits for what this and the others hold.
    pub fn is_wanted(&self) -> bool {
        !self.budget.0.lock().waiting.is_empty()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.amount > 0 || self.is_overdraft {
            let mut state = self.budget.0.lock();
            state.shares.give_back(self.flow, self.amount);
            state.is_overdrawn &= !self.is_overdraft;
            self.budget.serve(state);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use synapsea_core::id::ProjectId;

    use super::*;

    #[test]
    fn a_project_that_holds_all_it_can_blocks_only_itself() {
        let (budget, [greedy, other]) = (Budget::new(1000), [1, 2].map(|id| Flow::urgent(ProjectId(id))));
        let held = budget.take(greedy, 800).now_or_never().unwrap();
        let overdraft = budget.take(greedy, 5000).now_or_never().unwrap();
        assert!(budget.take(greedy, 100).now_or_never().is_none());
        let mut waiting = Box::pin(budget.take(greedy, 100));
        assert!(waiting.as_mut().now_or_never().is_none() && held.is_wanted());
        assert!(budget.take(other, 100).now_or_never().is_some());

        drop(overdraft);
        drop((waiting.now_or_never().unwrap(), held));
        let state = budget.0.lock();
        assert_eq!((state.shares.used(), state.is_overdrawn), (0, false));
    }
}
