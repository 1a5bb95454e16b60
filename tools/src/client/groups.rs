//! Which groups there are. Each broker knows only those that it coordinates.

use std::collections::BTreeMap;

use anyhow::Result;
use logwheel_protocol::messages::ListGroupsRequest;
pub use logwheel_protocol::messages::list_groups_response::ListedGroup;

use super::{Cluster, To, check};

impl Cluster {
    /// By id.
    pub fn groups(&mut self) -> Result<BTreeMap<String, ListedGroup>> {
        let mut groups = BTreeMap::new();
        for id in self.brokers()? {
            let listed = self.ask(To::Broker(id), |broker| {
                let response = broker.call(&ListGroupsRequest::default())?;
                check(response.error_code, None, "list its groups").map(|()| response.groups)
            })?;
            groups.extend(listed.into_iter().map(|group| (group.group_id.to_string(), group)));
        }
        Ok(groups)
    }
}
