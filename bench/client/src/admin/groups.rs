//! Lists and deletes groups.

use std::collections::BTreeMap;

pub use logwheel_protocol::messages::list_groups_response::ListedGroup;
use logwheel_protocol::{
    ErrorCode, StrBytes,
    messages::{DeleteGroupsRequest, LeaveGroupRequest, ListGroupsRequest, leave_group_request::MemberIdentity},
};

use super::client::{Admin, Destination};
use crate::{
    error::{Result, check_code},
    requests::text,
};

impl Admin {
    /// Returns all groups by their id. Each broker is asked, since it knows only the groups that it coordinates.
    pub fn groups(&mut self) -> Result<BTreeMap<String, ListedGroup>> {
        let mut groups = BTreeMap::new();
        for id in self.brokers()? {
            let listed = self.call(Destination::Broker(id), |broker| {
                let response = broker.call(&ListGroupsRequest::default())?;
                check_code(response.error_code, None, format_args!("list its groups")).map(|()| response.groups)
            })?;
            groups.extend(listed.into_iter().map(|group| (group.group_id.to_string(), group)));
        }
        Ok(groups)
    }

    /// Takes members out of a group, so that it need not wait for their sessions to expire. One that has gone is no
    /// error.
    pub fn remove_members(&mut self, group: &str, members: &[StrBytes]) -> Result<()> {
        self.call(Destination::Coordinator(group), |broker| {
            for member in members.iter().cloned() {
                let request = LeaveGroupRequest::default().with_group_id(text(group));
                // From version 3 on, the request takes a list of members (KIP-345).
                let request = match broker.writer.version::<LeaveGroupRequest>()? {
                    3.. => request.with_members(vec![MemberIdentity::default().with_member_id(member)]),
                    _ => request.with_member_id(member),
                };
                let code = broker.call(&request)?.error_code;
                if code != ErrorCode::UnknownMemberId.code() {
                    check_code(code, None, format_args!("remove a member of group '{group}'"))?;
                }
            }
            Ok(())
        })
    }

    /// Deletes a group that has no members, with its offsets (KIP-229).
    pub fn delete_group(&mut self, id: &str) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![text(id)]);
        self.call(Destination::Coordinator(id), |broker| {
            for result in broker.call(&request)?.results {
                check_code(result.error_code, None, format_args!("delete group '{id}'"))?;
            }
            Ok(())
        })
    }
}
