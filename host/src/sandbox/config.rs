//! `wasi:config`, which holds the same values as a guest's environment.

use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Linker, Lower};

use super::guest::{Guest, Refusal};

/// Drafts are not compatible with each other by version number, though these are in shape.
const VERSIONS: [&str; 2] = ["0.2.0-draft", "0.2.0-rc.1"];

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(
    dead_code,
    reason = "the interface has these errors, and a list in memory never gives one"
)]
enum Error {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    for version in VERSIONS {
        let mut store = linker.instance(&format!("wasi:config/store@{version}"))?;
        store.func_wrap("get", |context: StoreContextMut<Guest>, (key,): (String,)| {
            let guest = context.data();
            let value = guest.policy.variables.get(&key).cloned();
            if value.is_none() && guest.policy.withheld.contains(&key) {
                guest.refusals.note(Refusal::Variable(key));
            }
            Ok((Ok::<_, Error>(value),))
        })?;
        store.func_wrap("get-all", |context: StoreContextMut<Guest>, (): ()| {
            let all: Vec<_> = context.data().policy.variables.clone().into_iter().collect();
            Ok((Ok::<_, Error>(all),))
        })?;
    }
    Ok(())
}
