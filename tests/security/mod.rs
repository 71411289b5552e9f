//! Misbehaving guests. Each test asserts the refusal, that nothing changed or leaked, and that the
//! next call works. Every server here is one that the test started on loopback.

mod compiling;
mod consent;
pub mod endurance;
mod files;
mod limits;
mod links;
pub mod network;
mod phases;
mod secrets;
mod text;

use serde_json::json;

use crate::support::{Output, World, assert_has, guest};

/// What the probe's steps gave, and what the host had to add.
pub struct Probed {
    pub output: Output,
    pub results: Vec<String>,
    pub notes: String,
}

impl World {
    pub fn with_probe(flags: &[&str]) -> Self {
        let world = Self::new();
        world.install("probe", flags).file("a.txt", "original");
        world
    }

    /// Installs the probe with a manifest.
    pub fn add_probe_with(&self, manifest: &str, flags: &[&str]) -> Output {
        use wasm_encoder::{ComponentSection, CustomSection};
        let (mut bytes, file) =
            (std::fs::read(guest("probe")).unwrap(), self.outside("described.wasm"));
        let data = format!("name = 'probe'\n{manifest}").into_bytes().into();
        CustomSection { name: "tackroom-manifest".into(), data }.append_to_component(&mut bytes);
        self.file(&file, bytes).run(&[&["skill", "add", file.to_str().unwrap()], flags].concat())
    }

    pub fn probe(&self, steps: &[&[&str]]) -> Probed {
        let output = self.call("probe_act", json!({ "steps": steps }));
        let strings = |key: &str| {
            serde_json::from_value::<Vec<String>>(output.json()[key].take()).unwrap_or_default()
        };
        Probed { results: strings("output"), notes: strings("notes").join("\n"), output }
    }

    /// The step must be allowed. Returns what it gave.
    #[track_caller]
    pub fn allowed(&self, step: &[&str]) -> String {
        let Probed { output, mut results, notes } = self.probe(&[step]);
        output.expect(0);
        assert!(
            notes.is_empty() && !results[0].starts_with("error: "),
            "{step:?}: {results:?} {notes}"
        );
        results.remove(0)
    }

    /// The step must fail and change nothing, and the host must say `why`.
    #[track_caller]
    pub fn refused(&self, step: &[&str], why: &str) {
        let before = self.snapshot();
        let probed = self.probe(&[step, &["say", "alive"]]);
        assert!(
            probed.results[0].starts_with("error: ") && probed.results[1] == "alive",
            "{step:?}: {:?}",
            probed.results
        );
        assert_has(&probed.notes, why);
        assert_eq!(self.snapshot(), before);
    }

    /// The step must end the call, and with it an earlier write.
    #[track_caller]
    pub fn stopped(&self, step: &[&str], why: &str) {
        let before = self.snapshot();
        self.probe(&[&["write", "a.txt", "half"], step]).output.expect(1).says(why);
        assert_eq!(self.snapshot(), before);
        assert_eq!(self.allowed(&["say", "next"]), "next");
    }

    #[track_caller]
    pub fn grant(&self, flags: &[&str]) -> &Self {
        self.run(&[&["skill", "grant", "probe"], flags].concat()).expect(0);
        self
    }

    #[track_caller]
    pub fn revoke(&self, flags: &[&str]) -> &Self {
        self.run(&[&["skill", "revoke", "probe"], flags].concat()).expect(0);
        self
    }
}
