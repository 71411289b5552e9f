//! Seeing and managing skills.

use axum::Json;
use axum::extract::Path;
use axum::http::Method;
use base64::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tackroom::{Ability, Caller, Digest, Grant, Origin, Package, SkillInfo};

use super::error::{Refusal, Reply, require};
use super::openapi::{Api, Done};
use super::runs::Who;
use super::{Service, State};

const UPLOAD_BYTES: usize = 64 << 20;

pub fn routes(api: Api) -> Api {
    api.route(Method::GET, "/api/skills", "List skills, with what each may do", list_skills)
        .route_within(
            UPLOAD_BYTES,
            (Method::POST, "/api/skills"),
            "Look at a skill, or with its digest install it",
            add_skill,
        )
        .route(Method::DELETE, "/api/skills/{name}", "Remove one", remove_skill)
        .route(Method::POST, "/api/skills/{name}/grant", "Add to what it may do", grant_skill)
        .route(
            Method::POST,
            "/api/skills/{name}/revoke",
            "Take away all that it has been granted",
            revoke_skill,
        )
}

async fn list_skills(service: State, caller: Who) -> Reply<Done<Vec<SkillInfo>>> {
    let mut skills = Vec::new();
    for skill in service.host.skills().list()? {
        let mut info = service.host.describe(&skill, &service.settings)?;
        // Config values can be as private as secrets.
        if !caller.may.contains(&Ability::Manage) {
            info.grant.config.values_mut().for_each(|value| *value = "…".into());
            info.may = info.grant.in_words();
        }
        skills.push(info);
    }
    Ok(Done(skills))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewSkill {
    /// An https:// or oci:// address.
    source: Option<String>,
    /// In place of that: a component, in Base64, with its file's name.
    component: Option<String>,
    file_name: Option<String>,
    /// From an earlier reply. Without it, nothing is installed.
    digest: Option<Digest>,
}

#[derive(Serialize, JsonSchema)]
struct Offered {
    installed: bool,
    /// Its grant is what accepting it gives.
    skill: SkillInfo,
    replaces: bool,
    warnings: Vec<String>,
}

async fn add_skill(service: State, caller: Who, Json(new): Json<NewSkill>) -> Reply<Done<Offered>> {
    require(&caller, Ability::Manage)?;
    let invalid = |error: anyhow::Error| Refusal::invalid(format!("{error:#}"));
    let mut packages = match (new.source, new.component) {
        (Some(source), None) if source.starts_with("https://") || source.starts_with("oci://") => {
            service.host.fetch(&source, &[], &service.settings).await.map_err(invalid)?.packages
        }
        (None, Some(component)) => vec![Package {
            bytes: BASE64_STANDARD.decode(component).map_err(|error| invalid(error.into()))?,
            stem: new.file_name.unwrap_or_default().trim_end_matches(".wasm").into(),
            signature: None,
            origin: Origin {
                source: format!("uploaded by {}", caller.principal),
                ..Origin::default()
            },
        }],
        _ => {
            return Err(Refusal::invalid(
                "give either a `source` that starts with https:// or oci://, or a `component`",
            ));
        }
    };
    let package = packages.pop().filter(|_| packages.is_empty()).ok_or_else(|| {
        Refusal::invalid("that source holds several skills. Add it with `tackroom skill add`")
    })?;
    let (origin, skills) = (package.origin.clone(), service.host.skills());
    let proposal =
        skills.propose(package, None, &service.settings.limits).await.map_err(invalid)?;
    match new.digest {
        Some(seen) if seen == proposal.skill.digest => skills.install(&proposal)?,
        Some(_) => {
            return Err(Refusal::conflict(anyhow::anyhow!(
                "the skill has changed since you looked at it"
            )));
        }
        None => {}
    }
    let skill = SkillInfo::new(&proposal.skill, Some(origin), proposal.grant.clone());
    Ok(Done(Offered {
        installed: new.digest.is_some(),
        skill,
        replaces: proposal.replaces.is_some(),
        warnings: proposal.warnings,
    }))
}

impl Service {
    /// For someone who is about to change it, or just has.
    fn skill(&self, caller: &Caller, name: &str) -> Reply<Done<SkillInfo>> {
        require(caller, Ability::Manage)?;
        let skill = self.host.skills().get(name).map_err(|_| Refusal::missing("skill"))?;
        Ok(Done(self.host.describe(&skill, &self.settings)?))
    }
}

async fn remove_skill(
    service: State,
    caller: Who,
    Path(name): Path<String>,
) -> Reply<Done<SkillInfo>> {
    let removed = service.skill(&caller, &name)?;
    service.host.skills().remove(&name)?;
    Ok(removed)
}

async fn grant_skill(
    service: State,
    caller: Who,
    Path(name): Path<String>,
    Json(grant): Json<Grant>,
) -> Reply<Done<SkillInfo>> {
    service.skill(&caller, &name)?;
    if !grant.read_folders.is_empty() || !grant.write_folders.is_empty() {
        return Err(Refusal::invalid("folders can be granted only on the server's own machine"));
    }
    service.host.skills().grant(&name, &grant)?;
    service.skill(&caller, &name)
}

async fn revoke_skill(
    service: State,
    caller: Who,
    Path(name): Path<String>,
) -> Reply<Done<SkillInfo>> {
    service.skill(&caller, &name)?;
    service.host.skills().revoke(&name, None)?;
    service.skill(&caller, &name)
}
