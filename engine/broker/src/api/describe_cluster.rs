//! DescribeCluster: its id and its brokers.

use logwheel_protocol::{
    ErrorCode,
    messages::{
        BrokerId, DescribeClusterRequest, DescribeClusterResponse, describe_cluster_response::DescribeClusterBroker,
    },
};
use logwheel_storage::encode_id;

use super::{ALL_CLUSTER_OPERATIONS, Context, text};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(super) async fn handle(context: &Context, request: DescribeClusterRequest, _: i16) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        let is_known = request.endpoint_type == CONTROLLERS;
        let code = if is_known { ErrorCode::MismatchedEndpointType } else { ErrorCode::UnsupportedEndpointType };
        let message = Some(text("This is a broker's endpoint."));
        return DescribeClusterResponse::default().with_error_code(code.code()).with_error_message(message);
    }
    let node = BrokerId(context.shard.config.node_id);
    let broker = DescribeClusterBroker::default()
        .with_broker_id(node)
        .with_host(text(&context.advertised.host))
        .with_port(context.advertised.port.into());
    let mut response = DescribeClusterResponse::default()
        .with_cluster_id(text(&encode_id(context.shard.catalog().image.cluster_id)))
        .with_controller_id(node)
        .with_brokers(vec![broker]);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = ALL_CLUSTER_OPERATIONS;
    }
    response
}
