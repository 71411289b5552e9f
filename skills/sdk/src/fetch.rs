use std::error::Error;
use std::io::{Read, Write};

use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, Method, OutgoingBody, OutgoingRequest, Scheme};

/// Sends `request` through `wasi:http`, and waits for the whole response. The host checks the
/// address, follows redirects, and puts in any secret whose placeholder is in a header.
pub fn fetch(request: http::Request<&[u8]>) -> Result<http::Response<Vec<u8>>, Box<dyn Error>> {
    let headers = Fields::new();
    for (name, value) in request.headers() {
        headers.append(name.as_str(), value.as_bytes())?;
    }
    let uri = request.uri();
    let scheme = match uri.scheme_str() {
        Some("https") => Scheme::Https,
        Some("http") => Scheme::Http,
        _ => return Err("the URL must start with https:// or http://".into()),
    };
    let outgoing = OutgoingRequest::new(headers);
    (outgoing.set_method(&Method::Other(request.method().to_string())))
        .and(outgoing.set_scheme(Some(&scheme)))
        .and(outgoing.set_authority(uri.authority().map(|authority| authority.as_str())))
        .and(outgoing.set_path_with_query(uri.path_and_query().map(|path| path.as_str())))
        .map_err(|()| "the URL is not valid")?;

    let body = outgoing.body().expect("taken once");
    let pending = outgoing_handler::handle(outgoing, None)?;
    // A refused request closes its body, and the response says why.
    if body.write().expect("taken once").write_all(request.body()).is_ok() {
        OutgoingBody::finish(body, None)?;
    }
    pending.subscribe().block();
    let incoming = pending.get().expect("ready").expect("taken once")?;

    let mut response = http::Response::builder().status(incoming.status());
    for (name, value) in incoming.headers().entries() {
        response = response.header(name, value);
    }
    let mut bytes = Vec::new();
    let body = incoming.consume().expect("taken once");
    body.stream().expect("taken once").read_to_end(&mut bytes)?;
    Ok(response.body(bytes)?)
}
