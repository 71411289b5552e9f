//! From what a skill requests and the user grants, to what the sandbox enforces.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::{Grant, Registry, Requests, Skill};
use crate::error::usage;
use crate::sandbox::{Canned, Credential, HostRule, Hosts, Leave, Limits, Policy};
use crate::store::private_folder;
use crate::workspace::{Access, Globs, Mount, Scope};

/// Where a skill is called, and under which settings.
#[derive(Clone)]
pub struct Surroundings {
    /// With no links in it.
    pub workspace: PathBuf,
    pub declared: BTreeMap<String, Grant>,
    pub resolve: BTreeMap<String, IpAddr>,
    pub limits: Limits,
    /// The stored secrets that an agent uses in place of those that skills name.
    pub own_secrets: BTreeMap<String, String>,
    pub canned: Option<Arc<Canned>>,
    /// Changes to state folders stay with the run, as in an evaluation or a fork.
    pub stages_state: bool,
}

impl Registry {
    /// The stored grant, with any that the settings declare for this version. A skill that has been
    /// removed has neither.
    pub(crate) fn grant_in(
        &self,
        skill: &Skill,
        declared: &BTreeMap<String, Grant>,
    ) -> Result<Grant> {
        let mut grant = self.stored_grant(skill)?;
        if let Some(declared) = declared.get(&skill.name)
            && declared.holds_for(skill.digest)
            && (skill.built_in || self.store.skill(&skill.name)?.is_some())
        {
            let checked = declared.check(skill.requests());
            checked.map_err(|why| {
                usage!("[skills.{}] in the settings cannot apply: {why}", skill.name)
            })?;
            grant.add(declared);
        }
        Ok(grant)
    }

    /// For running `code` under the grants of `skill`. They differ when an interpreter runs a script.
    pub(crate) fn policy(
        &self,
        (skill, code): (&Skill, &Skill),
        read_only: bool,
        leave: Leave,
        around: &Surroundings,
    ) -> Result<Policy> {
        let grant = self.grant_in(skill, &around.declared)?;
        let requests = skill.requests();
        let home = self.store.home();
        let mut mounts = workspace_mounts(&around.workspace, &grant, requests);
        let folders =
            (grant.read_folders.difference(&grant.write_folders).map(|folder| (folder, false)))
                .chain(grant.write_folders.iter().map(|folder| (folder, true)));
        for (folder, writable) in folders {
            // It had no links in it when it was granted. One that has since gained a link is gone.
            mounts.push(whole(&folder.to_string_lossy(), folder, writable));
        }
        mounts.retain(|mount| mount.root == home || !mount.root.starts_with(home));
        let state = grant.state.then(|| home.join("state").join(&skill.name));
        if let Some(folder) = &state {
            private_folder(folder)?;
            mounts.push(whole("/state", folder, true));
        } else {
            mounts.push(Mount {
                read: Scope::default(),
                ..whole("/state", Path::new("/state"), false)
            });
        }
        for owner in [skill].into_iter().chain((code.name != skill.name).then_some(code)) {
            let folder = self.files_of(owner)?;
            mounts.extend(folder.map(|it| whole(&format!("/skills/{}", owner.name), &it, false)));
        }
        if read_only {
            mounts.iter_mut().for_each(|mount| mount.write = Scope::default());
        }

        let credentials = self.secrets().credentials(grant.secrets.iter(), &around.own_secrets)?;
        let mut variables = grant.config;
        variables.extend(
            credentials.iter().map(|it| (it.name.clone(), Credential::placeholder(&it.name))),
        );
        let wanted = requests
            .iter()
            .flat_map(|it| it.secrets.iter().chain(&it.config))
            .chain(&grant.secrets);
        let withheld: BTreeSet<_> =
            wanted.filter(|name| !variables.contains_key(*name)).cloned().collect();
        let mut requested = requests.map(|requests| requests.hosts.clone());
        if read_only {
            requested =
                requested.map(|rules| rules.iter().filter_map(HostRule::for_reading).collect());
        }
        Ok(Policy {
            files: Access { mounts, revealed: grant.reveal, home: home.into() }.into(),
            hosts: Hosts {
                requested,
                granted: grant.hosts,
                leave,
                credentials,
                resolve: around.resolve.clone(),
                canned: around.canned.clone(),
            },
            state,
            variables,
            withheld,
            limits: around.limits.clone(),
        })
    }
}

/// `/workspace` is there even with no grant, so that an attempt reaches the host and is explained.
fn workspace_mounts(root: &Path, grant: &Grant, requests: Option<&Requests>) -> Vec<Mount> {
    let asked = |pick: fn(&Requests) -> Globs| requests.map_or_else(Globs::everything, pick);
    let mount = Mount {
        guest_path: "/workspace".into(),
        root: root.into(),
        read: Scope {
            requested: asked(|it| it.read.with(&it.write)),
            granted: grant.read.with(&grant.write),
        },
        write: Scope { requested: asked(|it| it.write.clone()), granted: grant.write.clone() },
    };
    // MCP clients send real paths. One below `/workspace` would shadow a part of the first mount.
    let real = root.to_string_lossy().into_owned();
    let is_useful =
        !mount.read.granted.is_empty() && !root.starts_with("/workspace") && real != "/";
    let alias = is_useful.then(|| Mount { guest_path: real, ..mount.clone() });
    [mount].into_iter().chain(alias).collect()
}

fn whole(guest_path: &str, root: &Path, writable: bool) -> Mount {
    Mount {
        guest_path: guest_path.into(),
        root: root.components().collect(),
        read: Scope::all_if(true),
        write: Scope::all_if(writable),
    }
}
