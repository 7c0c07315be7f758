//! A total that flows draw on, of which none can take the last.
//!
//! A flow may hold a multiple of what is still free (Choudhury and Hahne's dynamic threshold). So one flow alone gets
//! most of the total, busy flows settle at equal parts, and a quiet one always finds some left.

use foldhash::HashMap;
use synapsea_core::id::ProjectId;

use super::Flow;

const MULTIPLE: usize = 8;
/// This part of the total is only for flows that hold nothing, in portions of a 16th of it.
const RESERVED_PART: usize = 16;

pub struct Shares {
    total: usize,
    used: usize,
    by_project: HashMap<ProjectId, [usize; 2]>,
}

impl Shares {
    pub fn new(total: usize) -> Self {
        Self { total, used: 0, by_project: HashMap::default() }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn used_by(&self, flow: Flow) -> usize {
        self.by_project.get(&flow.project).map_or(0, |by_class| by_class[flow.class as usize])
    }

    /// How much more the flow may take now.
    pub fn left_for(&self, flow: Flow) -> usize {
        self.left_at(MULTIPLE, flow)
    }

    /// A little more than [`Self::left_for`], for work that has had its turn already and could not use it.
    pub fn left_for_overdue(&self, flow: Flow) -> usize {
        self.left_at(2 * MULTIPLE, flow)
    }

    fn left_at(&self, multiple: usize, flow: Flow) -> usize {
        let by_class = self.by_project.get(&flow.project).copied().unwrap_or_default();
        let (own, other_class) = (by_class[flow.class as usize], by_class[1 - flow.class as usize]);
        // A project that is busy in both classes gets no more than one that is busy in one.
        let counted = own + own.min(other_class);
        let (free, reserved) = (self.total - self.used, self.total / RESERVED_PART);
        let share = (multiple * free.saturating_sub(reserved)).saturating_sub(counted) / (multiple + 1);
        let portion = if own == 0 { (reserved / RESERVED_PART).max(1) } else { 0 };
        share.max(portion).min(free)
    }

    /// `amount` is no more than is left for the flow.
    pub fn take(&mut self, flow: Flow, amount: usize) {
        self.used += amount;
        self.by_project.entry(flow.project).or_default()[flow.class as usize] += amount;
    }

    pub fn give_back(&mut self, flow: Flow, amount: usize) {
        self.used -= amount;
        if let Some(by_class) = self.by_project.get_mut(&flow.project) {
            by_class[flow.class as usize] -= amount;
            if *by_class == [0; 2] {
                self.by_project.remove(&flow.project);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fair::Class;

    #[test]
    fn busy_projects_get_equal_parts_whatever_their_classes_and_a_quiet_flow_finds_room() {
        let flow = |project, class| Flow { project: ProjectId(project), class };
        let busy = [flow(1, Class::Urgent), flow(1, Class::Bulk), flow(2, Class::Bulk)];
        let mut shares = Shares::new(1000);
        for flow in busy.into_iter().cycle().take(3000) {
            shares.give_back(flow, shares.used_by(flow).min(1));
            shares.take(flow, shares.left_for(flow).min(2));
        }
        let [urgent, bulk, other] = busy.map(|flow| shares.used_by(flow));
        assert!((urgent + bulk).abs_diff(other) < other / 5, "{urgent} + {bulk} against {other}");
        assert!(shares.left_for(flow(2, Class::Urgent)) > 10 && shares.left_for(flow(3, Class::Bulk)) > 10);
    }
}
