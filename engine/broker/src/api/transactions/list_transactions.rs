//! ListTransactions (KIP-664): the transactional ids that this broker coordinates, by state, by producer id, by age (KIP-994)
//! and by regex (KIP-1152).

use std::{collections::HashSet, sync::Arc};

use logwheel_coordinator::NamePattern;
use logwheel_protocol::{
    ErrorCode,
    messages::{
        ListTransactionsRequest, ListTransactionsResponse, ProducerId, TransactionalId, list_transactions_response,
    },
};
use logwheel_transactions::{TransactionCoordinator, TransactionMetadata, TransactionState};

use crate::{
    api::{authorization::Resource, context::RequestContext, fields::text},
    clock::now_ms,
};

/// Kafka has these states too, but no transactional id is ever seen in them.
const UNSEEN_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

/// A filter that is `None` lets everything through.
struct Filters {
    states: Option<Vec<TransactionState>>,
    producer_ids: Option<HashSet<i64>>,
    started_before_ms: Option<i64>,
    pattern: Option<NamePattern>,
}

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let failed = |code: ErrorCode| ListTransactionsResponse::default().with_error_code(code.code());
    let pattern = request.transactional_id_pattern.filter(|pattern| !pattern.is_empty());
    let Ok(pattern) = pattern.map(|pattern| NamePattern::new(&pattern)).transpose() else {
        return failed(ErrorCode::InvalidRegularExpression);
    };
    let is_listed = |state: &TransactionState| request.state_filters.iter().any(|name| **name == *state.name());
    let producer_ids = &request.producer_id_filters;
    let filters = Arc::new(Filters {
        states: (!request.state_filters.is_empty())
            .then(|| TransactionState::ALL.into_iter().filter(is_listed).collect()),
        producer_ids: (!producer_ids.is_empty()).then(|| producer_ids.iter().map(|id| id.0).collect()),
        started_before_ms: (request.duration_filter >= 0).then(|| now_ms() - request.duration_filter),
        pattern,
    });
    let list = move |transactions: &TransactionCoordinator| {
        let wanted = transactions.list().filter(|(id, metadata)| filters.accept(id, metadata));
        Vec::from_iter(wanted.map(|(id, metadata)| {
            list_transactions_response::TransactionState::default()
                .with_transactional_id(TransactionalId(text(id)))
                .with_producer_id(ProducerId(metadata.producer.id))
                .with_transaction_state(text(metadata.state.name()))
        }))
    };
    // A client would take part of the list for all of it.
    let Ok(by_coordinator) = context.services.transactions.read_all(list).await else {
        return failed(ErrorCode::CoordinatorLoadInProgress);
    };
    let listed = by_coordinator.into_iter().flatten();
    let visible = listed.filter(|state| context.is_authorized(Resource::TransactionalId(&state.transactional_id)));
    let mut unknown = request.state_filters;
    unknown.retain(|name| {
        !TransactionState::ALL.map(TransactionState::name).iter().chain(&UNSEEN_STATES).any(|known| **known == **name)
    });
    ListTransactionsResponse::default().with_unknown_state_filters(unknown).with_transaction_states(visible.collect())
}

impl Filters {
    fn accept(&self, id: &str, metadata: &TransactionMetadata) -> bool {
        self.states.as_ref().is_none_or(|states| states.contains(&metadata.state))
            && self.producer_ids.as_ref().is_none_or(|ids| ids.contains(&metadata.producer.id))
            && self.started_before_ms.is_none_or(|time_ms| metadata.start_ms < time_ms)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.matches(id))
    }
}
