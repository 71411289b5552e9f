//! The `files` tools. `wit/files.wit` says what each one does.

mod change;
mod find;
mod page;
mod read;

use std::error::Error;

wit_bindgen::generate!("files");
tackroom_sdk::describe!("../skill.toml", "../wit/files.wit");

type Fallible<T> = Result<T, Box<dyn Error>>;

struct Files;
export!(Files);

impl exports::tackroom::files::tools::Guest for Files {
    fn read(
        path: String,
        offset: Option<u32>,
        limit: Option<u32>,
        column: Option<u32>,
        numbered: Option<bool>,
    ) -> Result<String, String> {
        let from_one = |number: Option<u32>, default| number.unwrap_or(default).max(1) as usize;
        on(&path, || {
            read::lines(
                &path,
                from_one(offset, 1),
                from_one(limit, 2000),
                from_one(column, 1),
                numbered.unwrap_or(false),
            )
        })
    }

    fn write(path: String, content: String, exact: Option<bool>) -> Result<String, String> {
        on(&path, || change::write(&path, &content, exact.unwrap_or(false)))
    }

    fn edit(path: String, old: String, new: String, all: Option<bool>) -> Result<String, String> {
        on(&path, || change::edit(&path, &old, &new, all.unwrap_or(false)))
    }

    fn list(
        path: Option<String>,
        glob: Option<String>,
        depth: Option<u32>,
        offset: Option<u32>,
    ) -> Result<String, String> {
        let path = or_workspace(path);
        on(&path, || find::list(&path, glob.as_deref(), depth, offset.unwrap_or(0)))
    }

    fn search(
        pattern: String,
        path: Option<String>,
        glob: Option<String>,
        context: Option<u8>,
        offset: Option<u32>,
    ) -> Result<String, String> {
        let (path, context) = (or_workspace(path), context.unwrap_or(0).into());
        on(&path, || find::search(&pattern, &path, glob.as_deref(), context, offset.unwrap_or(0)))
    }
}

fn or_workspace(path: Option<String>) -> String {
    path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into())
}

/// Does `work` from the workspace, and names `path` in its error.
fn on(path: &str, work: impl FnOnce() -> Fallible<String>) -> Result<String, String> {
    let result = std::env::set_current_dir("/workspace").map_err(Into::into).and_then(|()| work());
    result.map_err(|error| {
        // WASI's error numbers are no system's, so they would only mislead.
        let said = error.to_string();
        format!("{path}: {}", said.split(" (os error ").next().unwrap_or_default())
    })
}
