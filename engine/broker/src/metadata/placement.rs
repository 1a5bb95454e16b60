//! Which core owns a partition. A partition keeps its core until the broker stops, so the data path takes no lock.

/// Where one partition's replica is on this broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    Absent,
    OnCore(usize),
    /// A reassignment has removed the replica. If it is added again it returns to this core, which then deletes the old log
    /// and makes the new one in that order.
    RemovedFrom(usize),
}

/// Counts the partitions that each core owns.
#[derive(Clone, Debug, Default)]
pub(super) struct CorePlacement(Vec<usize>);

impl CorePlacement {
    pub fn new(core_count: usize) -> Self {
        Self(vec![0; core_count])
    }

    /// A new replica goes to the core that has the fewest.
    pub fn update(&mut self, placement: Placement, is_local: bool) -> Placement {
        let core = match (placement, is_local) {
            (Placement::OnCore(core), false) => {
                self.0[core] -= 1;
                return Placement::RemovedFrom(core);
            }
            (Placement::Absent, true) => {
                (0..self.0.len()).min_by_key(|core| self.0[*core]).expect("a broker has a core")
            }
            (Placement::RemovedFrom(core), true) => core,
            _ => return placement,
        };
        self.0[core] += 1;
        Placement::OnCore(core)
    }
}
