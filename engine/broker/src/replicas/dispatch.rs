//! Takes a request's partitions to the cores that own them, with one message for each core.

use futures_util::future::join_all;
use logwheel_protocol::ErrorCode;
use logwheel_runtime::yield_if_due;
use smallvec::{Array, SmallVec};

use super::manager::ReplicaManager;
use crate::metadata::Route;

/// What a request asks of one partition, with that partition's route, or the error that routing it gave.
pub(super) type Query<Q> = Result<(Route, Q), ErrorCode>;

/// What one request has for each of the cores that it touches.
#[derive(Default)]
pub(crate) struct ByCore<T>(pub SmallVec<[(usize, T); 1]>);

impl<T: Default> ByCore<T> {
    /// Returns the place of the core's entry, which is made if there is none.
    pub fn place(&mut self, core: usize) -> usize {
        self.0.iter().position(|(known, _)| *known == core).unwrap_or_else(|| {
            self.0.push((core, T::default()));
            self.0.len() - 1
        })
    }
}

impl<A: Array> ByCore<SmallVec<A>> {
    pub fn push(&mut self, core: usize, item: A::Item) {
        let place = self.place(core);
        self.0[place].1.push(item);
    }
}

impl ReplicaManager {
    /// Runs `job` on a core, and at once if that is this one. Jobs for one core run in the order in which they were sent.
    pub fn send(&'static self, core: usize, job: impl FnOnce(&'static Self) + Send + 'static) {
        if core == self.core { job(self) } else { self.all_cores.send(core, job) }
    }

    /// Has each owning core answer for its partitions, and returns the answers in the order of the queries. A query that
    /// could not be routed is answered by its error.
    pub(super) async fn query_owners<Q: Send + 'static, A: Send + 'static>(
        &'static self,
        queries: impl Iterator<Item = Query<Q>>,
        answer: impl AsyncFnOnce(&'static Self, Vec<(Route, Q)>) -> Vec<Result<A, ErrorCode>> + Clone + Send + 'static,
    ) -> Vec<Result<A, ErrorCode>> {
        let mut by_core = ByCore::<Vec<_>>::default();
        let mut places = Vec::new();
        for query in queries {
            places.push(query.map(|query| {
                let place = by_core.place(query.0.core);
                by_core.0[place].1.push(query);
                place
            }));
        }
        let ask = async |(core, queries): (usize, Vec<_>)| {
            let answer = answer.clone();
            if core == self.core {
                answer(self, queries).await.into_iter()
            } else {
                self.all_cores.call(core, async |owner| answer(owner, queries).await).await.into_iter()
            }
        };
        let mut answers = join_all(by_core.0.into_iter().map(ask)).await;
        places.into_iter().map(|place| answers[place?].next().expect("each query is answered")).collect()
    }

    /// As [`Self::query_owners`], with each core answering its queries one after the other.
    pub(super) async fn query_owners_in_turn<Q: Send + 'static, A: Send + 'static>(
        &'static self,
        queries: impl Iterator<Item = Query<Q>>,
        answer: impl AsyncFn(&'static Self, Route, Q) -> Result<A, ErrorCode> + Clone + Send + 'static,
    ) -> Vec<Result<A, ErrorCode>> {
        let answer_all = async move |owner, queries: Vec<(Route, Q)>| {
            let mut answers = Vec::with_capacity(queries.len());
            for (route, query) in queries {
                answers.push(answer(owner, route, query).await);
                yield_if_due().await;
            }
            answers
        };
        self.query_owners(queries, answer_all).await
    }
}
