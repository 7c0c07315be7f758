//! Whose turn it is: projects one after another, and within a project urgent work first.

use std::collections::VecDeque;

use synapsea_core::id::ProjectId;

use super::{Class, Flow};

/// Bulk work that has been passed over this often goes next, so that it yields but never starves.
const MOST_PASSED_OVER: u8 = 7;

pub struct Turns<T> {
    projects: VecDeque<Waiting<T>>,
    pub bulk_gets_turns: bool,
}

struct Waiting<T> {
    project: ProjectId,
    by_class: [VecDeque<T>; 2],
    bulk_passed_over: u8,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { projects: VecDeque::new(), bulk_gets_turns: true }
    }
}

impl<T> Turns<T> {
    pub fn is_empty(&self) -> bool {
        self.projects.is_empty()
    }

    pub fn push(&mut self, flow: Flow, item: T) {
        let place = self.place_of(flow.project);
        self.projects[place].by_class[flow.class as usize].push_back(item);
    }

    /// For one whose turn has come before.
    pub fn push_first(&mut self, flow: Flow, item: T) {
        let place = self.place_of(flow.project);
        if let Some(mut waiting) = self.projects.remove(place) {
            waiting.by_class[flow.class as usize].push_front(item);
            self.projects.push_front(waiting);
        }
    }

    /// A project that was not waiting joins at the end.
    fn place_of(&mut self, project: ProjectId) -> usize {
        self.projects.iter().rposition(|waiting| waiting.project == project).unwrap_or_else(|| {
            if self.projects.capacity() == 0 {
                // There may be one of these for each of very many lanes, nearly all with a single project.
                self.projects.reserve_exact(1);
            }
            self.projects.push_back(Waiting { project, by_class: Default::default(), bulk_passed_over: 0 });
            self.projects.len() - 1
        })
    }

    /// Takes the first in turn that `may_go`. Those before it keep their places.
    pub fn next(&mut self, mut may_go: impl FnMut(Flow, &T) -> bool) -> Option<(Flow, T)> {
        let (place, flow) = self.projects.iter().enumerate().find_map(|(place, waiting)| {
            let is_bulks_turn = self.bulk_gets_turns && waiting.bulk_passed_over >= MOST_PASSED_OVER;
            let classes = if is_bulks_turn { [Class::Bulk, Class::Urgent] } else { [Class::Urgent, Class::Bulk] };
            let mut flows = classes.into_iter().map(|class| Flow { project: waiting.project, class });
            let first_of = |flow: Flow| waiting.by_class[flow.class as usize].front();
            flows.find(|&flow| first_of(flow).is_some_and(|item| may_go(flow, item))).map(|flow| (place, flow))
        })?;
        let mut waiting = self.projects.remove(place)?;
        let item = waiting.by_class[flow.class as usize].pop_front()?;
        waiting.bulk_passed_over = match flow.class {
            Class::Urgent if !waiting.by_class[Class::Bulk as usize].is_empty() => {
                waiting.bulk_passed_over.saturating_add(1)
            }
            _ => 0,
        };
        if waiting.by_class.iter().any(|items| !items.is_empty()) {
            self.projects.push_back(waiting);
        }
        Some((flow, item))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn projects_alternate_and_bulk_gets_one_turn_in_eight() {
        let mut turns = Turns::default();
        for (project, class, name) in [(1, Class::Bulk, 'b'), (1, Class::Urgent, 'u'), (2, Class::Bulk, '2')] {
            for _ in 0..9 {
                turns.push(Flow { project: ProjectId(project), class }, name);
            }
        }
        let order: String = std::iter::from_fn(|| turns.next(|_, _| true)).map(|(_, name)| name).collect();
        assert_eq!(order, "u2u2u2u2u2u2u2b2u2ubbbbbbbb");
    }
}
