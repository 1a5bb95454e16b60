//! The longest that each of a producer's partitions went without an acknowledgement.

use crate::{Settled, clock::Nanos};

pub(super) struct Gaps {
    last_acknowledged: Vec<Nanos>,
    pub longest: Vec<Nanos>,
}

impl Gaps {
    pub fn new(partitions: usize) -> Self {
        Self { last_acknowledged: vec![0; partitions], longest: vec![0; partitions] }
    }

    /// Counts the gaps that end at `from` or later. Time in which no record was waiting is no gap.
    pub fn settled(&mut self, settled: &Settled<'_>, from: Nanos) {
        let Some(last) = self.last_acknowledged.get_mut(settled.partition) else { return };
        let waiting_since = settled.contents.intended.first().map_or(settled.now, |(intended, _)| *intended);
        if settled.now >= from {
            let longest = &mut self.longest[settled.partition];
            *longest = (*longest).max(settled.now.saturating_sub(waiting_since.max(*last)));
        }
        if settled.result.is_ok() {
            *last = settled.now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Contents;

    #[test]
    fn a_gap_is_time_spent_waiting_since_the_partitions_last_acknowledgement() {
        let mut gaps = Gaps::new(2);
        let before_the_disruption = [(0, 0, 900), (1, 0, 900)];
        let stalled_then_catching_up = [(0, 950, 990), (0, 980, 1300), (0, 985, 1400)];
        let idle_for_long = [(1, 2000, 2005)];
        for (partition, intended, now) in
            [&before_the_disruption[..], &stalled_then_catching_up, &idle_for_long].concat()
        {
            let contents = &Contents { intended: vec![(intended, 1)], ..Contents::default() };
            gaps.settled(&Settled { partition, result: Ok(()), now, contents, shipment: None }, 1000);
        }
        assert_eq!(gaps.longest, [310, 5]);
    }
}
