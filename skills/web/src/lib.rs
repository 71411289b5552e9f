//! The `web_fetch` tool.

use std::error::Error;

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use tackroom_sdk::http::{Request, Response, header};
use tackroom_sdk::{OUTPUT_BYTES, head};

wit_bindgen::generate!("web");
tackroom_sdk::describe!("../skill.toml", "../wit/web.wit");

/// Wide enough that few paragraphs wrap, narrow enough that tables are not mostly padding.
const COLUMNS: usize = 200;

struct Web;
export!(Web);

impl Guest for Web {
    fn fetch(url: String, offset: Option<u32>) -> Result<String, String> {
        let response = get(&url).map_err(|error| format!("{url}: {error}"))?;
        let text = readable(&response).map_err(|error| format!("{url}: {error}"));
        if !response.status().is_success() {
            let explanation = head(text.as_deref().unwrap_or_default(), 2000);
            return Err(format!("{url} answered {}\n{explanation}", response.status()));
        }
        let skipped = offset.unwrap_or(0) as usize;
        let rest: String = text?.chars().skip(skipped).collect();
        let shown = head(&rest, OUTPUT_BYTES);
        if shown.len() == rest.len() {
            return Ok(rest);
        }
        Ok(format!("{shown}\n[Cut. Read on with offset {}.]", skipped + shown.chars().count()))
    }
}

fn get(url: &str) -> Result<Response<Vec<u8>>, Box<dyn Error>> {
    let request = Request::get(url.trim().replace(' ', "%20"))
        .header(header::USER_AGENT, "tackroom")
        .header(header::ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.5");
    tackroom_sdk::fetch(request.body(&[][..])?)
}

fn readable(response: &Response<Vec<u8>>) -> Result<String, Box<dyn Error>> {
    let declared = response.headers().get(header::CONTENT_TYPE);
    let kind: Option<Mime> = declared.and_then(|value| value.to_str().ok()?.parse().ok());
    let kind = kind.unwrap_or(mime::TEXT_PLAIN);
    let charset = kind.get_param(mime::CHARSET);
    let encoding = charset.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(response.body());
    if kind.subtype() == mime::HTML || kind.subtype() == "xhtml" {
        let reader = html2text::config::plain().raw_mode(true).allow_width_overflow();
        return Ok(reader.string_from_read(text.as_bytes(), COLUMNS)?);
    }
    if kind.subtype() == mime::PDF || text.contains('\0') {
        return Err(format!("this is {}, not text", kind.essence_str()).into());
    }
    Ok(text.into_owned())
}
