//! DescribeCluster (KIP-700): the cluster's id and its brokers.

use logwheel_protocol::{
    ErrorCode,
    messages::{
        BrokerId, DescribeClusterRequest, DescribeClusterResponse, describe_cluster_response::DescribeClusterBroker,
    },
};

use crate::api::{authorization::Resource, context::RequestContext, fields::text};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        let is_known = request.endpoint_type == CONTROLLERS;
        let code = if is_known { ErrorCode::MismatchedEndpointType } else { ErrorCode::UnsupportedEndpointType };
        let message = Some(text("This is a broker's endpoint."));
        return DescribeClusterResponse::default().with_error_code(code.code()).with_error_message(message);
    }
    let image = &context.services.metadata.cache().image;
    let fenced = image
        .brokers
        .iter()
        .filter(|(node, _)| request.include_fenced_brokers && context.address_of(image, **node).is_none());
    let fenced = fenced.filter_map(|(node, broker)| {
        Some((BrokerId(*node), broker.registration.listeners.get(context.client.listener)?))
    });
    let brokers = context.brokers(image).chain(fenced).map(|(node, address)| {
        DescribeClusterBroker::default()
            .with_broker_id(node)
            .with_host(text(&address.host))
            .with_port(address.port.into())
            .with_rack(image.rack_of(node.0).map(text))
            .with_is_fenced(request.include_fenced_brokers && !image.is_active(node.0))
    });
    let mut response = DescribeClusterResponse::default()
        .with_cluster_id(text(&context.services.config.cluster_id_text(image)))
        .with_controller_id(context.controller_id(image))
        .with_brokers(brokers.collect());
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = context.authorized_operations(Resource::Cluster);
    }
    response
}
