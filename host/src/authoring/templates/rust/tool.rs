//! The tools that `wit/skill.wit` declares.

mod fetch;

wit_bindgen::generate!("skill");

struct Skill;
export!(Skill);

impl exports::local::skill::tools::Guest for Skill {
    fn count_lines(path: String) -> Result<u32, String> {
        let file = std::path::Path::new("/workspace").join(&path);
        let text = std::fs::read_to_string(file).map_err(|error| format!("{path}: {error}"))?;
        Ok(text.lines().count() as u32)
    }

    fn whoami() -> Result<String, String> {
        let token = std::env::var("API_TOKEN").map_err(|_| "the secret API_TOKEN is not set")?;
        let request = http::Request::get("https://api.example.com/me")
            .header("authorization", format!("Bearer {token}"))
            .body(&[][..])
            .map_err(|error| error.to_string())?;
        let response = fetch::fetch(request).map_err(|error| error.to_string())?;
        match response.status() {
            status if status.is_success() => Ok(String::from_utf8_lossy(response.body()).into()),
            status => Err(format!("the API answered {status}")),
        }
    }
}
