//! A job's watts and its curve, as the ledger's events shape them.

use super::*;
use crate::domain::curve::{AttemptStretch, Timeline};
use crate::domain::energy::Source;
use crate::domain::live::Gauge;

fn watts(share: &Share) -> Vec<f64> {
    let stretch = AttemptStretch::new(share.start.at, share.end.at, joules(share), share.trace().into_iter());
    Timeline::of(&[stretch], 0.0, joules(share)).points.iter().map(|point| point.watts.round()).collect()
}

#[test]
fn a_curve_holds_a_suspension_and_is_cut_back_with_its_share() {
    let mut node = Node::new();
    node.start(1, 4, 0);
    node.draw(100.0, 10.0);
    node.uses.get_mut(&1).unwrap().suspended = true;
    node.draw(900.0, 10.0);
    node.uses.get_mut(&1).unwrap().suspended = false;
    node.draw(200.0, 18.0);
    node.ledger.step_ended(1, 1, None);
    node.draw(5000.0, 4.0);
    node.ledger.epilog(1, Attempt::default());
    let share = node.ledger.receipts[0].share.as_ref().unwrap();
    assert_eq!((joules(share), watts(share)), (4600.0, vec![100.0, 0.0, 200.0]));
}

#[test]
fn watts_are_those_of_the_last_ten_seconds_or_of_a_new_jobs_life() {
    let (mut node, mut gauge) = (Node::new(), Gauge::default());
    let mut run = |node: &mut Node, watts, seconds| {
        for _ in 0..seconds {
            node.draw(watts, 1.0);
            gauge.note(&node.ledger);
        }
        let pulse = gauge.pulse("n1", &node.ledger)?;
        let draw = pulse.draw.unwrap();
        assert_eq!((draw.boundary, draw.src), (Boundary::NODE, Source::Metered));
        Some((draw.watts, pulse.jobs.iter().map(|job| (job.job, job.watts.unwrap())).collect::<Vec<_>>()))
    };
    node.start(1, 2, 0);
    assert_eq!(run(&mut node, 100.0, 1), None);
    // Into the next half-hour.
    assert_eq!(run(&mut node, 100.0, 1790), Some((100.0, vec![(1, 50.0)])));
    assert_eq!(run(&mut node, 400.0, 12), Some((400.0, vec![(1, 200.0)])));
    node.start(2, 1, 0);
    assert_eq!(run(&mut node, 400.0, 2), Some((400.0, vec![(1, 200.0), (2, 100.0)])));
    node.uses.get_mut(&2).unwrap().suspended = true;
    node.ledger.step_ended(1, 1, None);
    assert_eq!(run(&mut node, 400.0, 12), Some((400.0, vec![(2, 0.0)])));
}

#[test]
fn a_node_with_no_meter_has_watts_only_for_its_jobs_and_calls_them_a_model() {
    let (mut node, mut gauge) = (Node::new(), Gauge::default());
    let mut draw = |node: &mut Node| {
        for _ in 0..15 {
            node.sample(1.0, None);
            gauge.note(&node.ledger);
        }
        gauge.pulse("n1", &node.ledger).unwrap().draw.map(|draw| (draw.boundary, draw.src))
    };
    assert_eq!(draw(&mut node), None);
    node.start(3, 2, 1);
    assert_eq!(draw(&mut node), Some((Boundary::MODEL, Source::Inferred)));
}
