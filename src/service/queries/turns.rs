//! A queue in which askers take turns, so that nobody's questions crowd out another's.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::service::threads::lock;

/// A uid; None for /metrics.
pub type Asker = Option<u32>;

/// Each asker has one item worked on at a time, and then goes to the back.
pub struct Turns<T> {
    lines: Mutex<VecDeque<Line<T>>>,
    changed: Condvar,
    most_each: usize,
    most_in_all: usize,
}

struct Line<T> {
    asker: Asker,
    waiting: VecDeque<T>,
    is_served: bool,
}

impl<T> Turns<T> {
    pub fn new(most_each: usize, most_in_all: usize) -> Self {
        Self { lines: Mutex::default(), changed: Condvar::new(), most_each, most_in_all }
    }

    /// Past a limit, gives back the last item of the longest line.
    pub fn push(&self, asker: Asker, item: T) -> Option<T> {
        let mut lines = lock(&self.lines);
        match lines.iter_mut().find(|line| line.asker == asker) {
            Some(line) => line.waiting.push_back(item),
            None => lines.push_back(Line { asker, waiting: [item].into(), is_served: false }),
        }
        self.changed.notify_one();
        let in_all: usize = lines.iter().map(|line| line.waiting.len()).sum();
        let longest = lines.iter_mut().map(|line| &mut line.waiting).max_by_key(|waiting| waiting.len())?;
        let surplus = (longest.len() > self.most_each || in_all > self.most_in_all).then(|| longest.pop_back())?;
        lines.retain(|line| line.is_served || !line.waiting.is_empty());
        surplus
    }

    /// Takes out the items that nobody waits for any more, so that they count against no limit.
    pub fn discard(&self, is_unwanted: impl Fn(&T) -> bool) {
        lock(&self.lines).retain_mut(|line| {
            line.waiting.retain(|item| !is_unwanted(item));
            line.is_served || !line.waiting.is_empty()
        });
    }

    /// Waits for the item whose turn it is, and works on it.
    pub fn serve<R>(&self, work: impl FnOnce(T) -> R) -> R {
        let mut lines = lock(&self.lines);
        let (asker, item) = loop {
            if let Some(line) = lines.iter_mut().find(|line| !line.is_served)
                && let Some(item) = line.waiting.pop_front()
            {
                line.is_served = true;
                break (line.asker, item);
            }
            lines = self.changed.wait(lines).unwrap_or_else(PoisonError::into_inner);
        };
        drop(lines);
        let outcome = work(item);

        let mut lines = lock(&self.lines);
        let served = lines.iter().position(|line| line.asker == asker).and_then(|place| lines.remove(place));
        lines.extend(served.filter(|line| !line.waiting.is_empty()).map(|line| Line { is_served: false, ..line }));
        self.changed.notify_one();
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tens of an item are its asker.
    fn push(turns: &Turns<u32>, items: &[u32]) -> Vec<u32> {
        items.iter().filter_map(|&item| turns.push(Some(item / 10), item)).collect()
    }

    fn served<const COUNT: usize>(turns: &Turns<u32>) -> [u32; COUNT] {
        let items = [(); COUNT].map(|()| turns.serve(|item| item));
        assert!(lock(&turns.lines).is_empty());
        items
    }

    #[test]
    fn askers_take_turns_however_much_one_asks() {
        let turns = Turns::new(9, 9);
        assert!(push(&turns, &[10, 11, 12, 13, 20, 21, 30]).is_empty());
        assert_eq!(served(&turns), [10, 20, 30, 11, 21, 12, 13]);
    }

    #[test]
    fn who_comes_during_a_turn_is_next() {
        let turns = Turns::new(9, 9);
        push(&turns, &[10, 11]);
        turns.serve(|_| push(&turns, &[20]));
        assert_eq!(served(&turns), [20, 11]);
    }

    #[test]
    fn one_asker_never_occupies_two_threads() {
        let turns = Turns::new(9, 9);
        push(&turns, &[10, 11, 20]);
        assert_eq!(turns.serve(|first| [first, turns.serve(|second| second)]), [10, 20]);
        assert_eq!(served(&turns), [11]);
    }

    #[test]
    fn when_it_is_full_the_longest_line_gives_way() {
        let turns = Turns::new(3, 4);
        assert_eq!(push(&turns, &[10, 11, 12, 13]), [13]);
        assert_eq!(push(&turns, &[20, 30, 40, 50, 60]), [12, 11, 50, 60]);
        turns.discard(|&item| item == 20);
        assert!(push(&turns, &[70]).is_empty());
        assert_eq!(served(&turns), [10, 30, 40, 70]);
    }

    #[test]
    fn a_thread_that_waits_is_woken() {
        let turns = Turns::new(9, 9);
        std::thread::scope(|scope| {
            let threads = [(); 3].map(|()| scope.spawn(|| turns.serve(|item| item)));
            push(&turns, &[10, 11, 12]);
            assert_eq!(threads.map(|thread| thread.join().unwrap()).iter().sum::<u32>(), 33);
        });
    }
}
