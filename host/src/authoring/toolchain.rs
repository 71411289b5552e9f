//! Each language's own compiler. All of them take the world in `wit/`, and may use `build/`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use heck::ToLowerCamelCase;
use serde_json::Value;
use wit_parser::{Resolve, WorldId};

use super::Language;
use super::compilers::CLANG;
use super::scaffold::write;
use crate::skills::short_name;

pub struct Project<'a> {
    pub folder: &'a Path,
    pub resolve: Resolve,
    pub world: WorldId,
    /// Searched for programs ahead of PATH.
    pub own_programs: Vec<PathBuf>,
}

impl Project<'_> {
    /// Returns the path of a component, or of a core module that carries its WIT.
    pub fn compile(&self, language: Language) -> Result<PathBuf> {
        let output = self.folder.join("build/compiled.wasm");
        _ = std::fs::remove_file(&output);
        std::fs::create_dir_all(self.folder.join("build"))?;
        match language {
            Language::Rust => return self.cargo(),
            Language::Python => self.componentize_py(&output)?,
            Language::Js | Language::Ts => self.jco(language.main_file(), &output)?,
            Language::C => self.clang(&output)?,
        }
        Ok(output)
    }

    fn program(&self, language: Language) -> Result<Command> {
        let mut command = Command::new(language.compiler(self.folder, &self.own_programs)?);
        command.current_dir(self.folder);
        Ok(command)
    }

    fn cargo(&self) -> Result<PathBuf> {
        let flags = [
            "build",
            "--release",
            "--target",
            "wasm32-wasip2",
            "--message-format",
            "json-render-diagnostics",
        ];
        let messages = run(self.program(Language::Rust)?.args(flags))?;
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut files =
            messages.flat_map(|it| it["filenames"].as_array().cloned().unwrap_or_default());
        let built = files.rfind(|file| file.as_str().is_some_and(|it| it.ends_with(".wasm")));
        Ok(built
            .as_ref()
            .and_then(Value::as_str)
            .context("Cargo built no component. Set crate-type = [\"cdylib\"]")?
            .into())
    }

    fn componentize_py(&self, output: &Path) -> Result<()> {
        let tool = || self.program(Language::Python);
        // The bindings are for editors and type checkers. The component gets its own.
        _ = std::fs::remove_dir_all(self.folder.join("build/bindings"));
        // Otherwise that module's name would depend on what else the world imports.
        let world = [
            "--quiet",
            "-d",
            "wit",
            "--import-interface-name",
            "wasi:http/types@0.2.12=wasi_http_types",
        ];
        run(tool()?.args(world).args(["bindings", "build/bindings"]))?;
        write(&self.folder.join("build/entry/tackroom_entry.py"), include_str!("python_entry.py"))?;
        let flags = ["componentize", "-p", ".", "-p", "build/entry", "tackroom_entry", "-o"];
        run(tool()?.args(world).args(flags).arg(output)).map(drop)
    }

    fn jco(&self, main: &str, output: &Path) -> Result<()> {
        let mut jco = self.program(Language::Js)?;
        let mut entry =
            format!("import * as skill from '../{main}';\nimport {{ guard }} from './guard.js';\n");
        for (number, key) in self.resolve.worlds[self.world].exports.keys().enumerate() {
            let name = short_name(&self.resolve.name_world_key(key)).to_lower_camel_case();
            entry += &format!(
                "const it{number} = guard(skill.{name});\nexport {{ it{number} as {name} }};\n"
            );
        }
        write(&self.folder.join("build/guard.js"), include_str!("guard.js"))?;
        write(&self.folder.join("build/entry.js"), entry)?;
        run(jco
            .args(["componentize", "build/entry.js", "--bundle", "--wit", "wit", "--out"])
            .arg(output))
        .map(drop)
    }

    fn clang(&self, output: &Path) -> Result<()> {
        // The generator has its own version of the parser, so it reads the WIT for itself.
        let mut resolve = wit_bindgen_core::wit_parser::Resolve::default();
        let (package, _) = resolve.push_dir(self.folder.join("wit"))?;
        let world = resolve.select_world(&[package], None)?;
        let mut generated = wit_bindgen_core::Files::default();
        wit_bindgen_c::Opts::default().build().generate(&mut resolve, world, &mut generated)?;
        let mut inputs: Vec<_> = self.folder.read_dir()?.flatten().map(|it| it.path()).collect();
        for (name, content) in generated.iter() {
            inputs.push(self.folder.join("build").join(name));
            write(&self.folder.join("build").join(name), content)?;
        }
        inputs.retain(|file| file.extension().is_some_and(|it| it == "c" || it == "o"));

        let sdk = std::env::var_os("WASI_SDK_PATH").map(|sdk| Path::new(&sdk).join("bin"));

        let mut clang = self.program(Language::C)?;
        match sdk {
            Some(_) => clang.arg("--target=wasm32-wasip1"),
            None => clang.args(["--target=wasm32-wasi", "--sysroot=/usr"]),
        };
        clang
            .args(["-O2", "-Wall", "-D_GNU_SOURCE", "-mexec-model=reactor", "-Ibuild", "-o"])
            .arg(output)
            .args(inputs);
        run(&mut clang)
            .map(drop)
            .with_context(|| format!("if that is about headers or linking: {CLANG}"))
    }
}

/// Returns its stdout. Its stderr is the user's, where compilers put their messages.
pub fn run(command: &mut Command) -> Result<String> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default();
    let name = name.display().to_string();
    let output = command
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed");
    Ok(String::from_utf8_lossy_owned(output.stdout))
}
