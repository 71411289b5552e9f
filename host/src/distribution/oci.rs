//! Standard Wasm OCI artifacts, with Docker's stored credentials.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::json;

use super::download::{PATIENCE, collect};
use crate::error::usage;
use crate::sandbox::{Limits, is_loopback};
use crate::skills::{Contents, Origin, Package};
use crate::store::Digest;

// As the CNCF's Wasm OCI artifact layout has them. The client's constants are an older format's.
const WASM_LAYER_MEDIA_TYPE: &str = "application/wasm";
const WASM_CONFIG_MEDIA_TYPE: &str = "application/vnd.wasm.config.v0+json";

/// The format allows only one layer, so the signature is an annotation of the manifest. It is in
/// base64, because the client writes line breaks into JSON unescaped.
const SIGNATURE: &str = "tackroom.minisig";

pub fn reference(text: &str) -> Result<Reference> {
    text.parse().map_err(|error| {
        usage!("`oci://{text}` is not a reference like oci://ghcr.io/owner/name:1.0: {error}")
    })
}

fn connect(reference: &Reference) -> Result<(Client, RegistryAuth)> {
    let registry = reference.resolve_registry();
    let is_local = format!("http://{registry}").parse().is_ok_and(|url| is_loopback(&url));
    let protocol = if is_local {
        ClientProtocol::HttpsExcept(vec![registry.into()])
    } else {
        ClientProtocol::Https
    };
    let server =
        if registry == "index.docker.io" { "https://index.docker.io/v1/" } else { registry };
    let auth = match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            RegistryAuth::Basic(user, password)
        }
        Ok(DockerCredential::IdentityToken(token)) => RegistryAuth::Bearer(token),
        Err(CredentialRetrievalError::CredentialDecodingError) => {
            bail!("Docker's credential for {registry} is damaged. Run: docker login {registry}")
        }
        Err(_) => RegistryAuth::Anonymous,
    };
    Ok((
        Client::try_from(ClientConfig {
            protocol,
            read_timeout: Some(PATIENCE),
            ..ClientConfig::default()
        })?,
        auth,
    ))
}

fn login_hint(reference: &Reference) -> String {
    format!(
        "the registry refused (if it needs credentials, run `docker login {}`)",
        reference.registry()
    )
}

/// The package, and the reference pinned to its manifest's digest.
pub async fn pull(reference: &Reference, limits: &Limits) -> Result<(Package, String)> {
    let (client, auth) = connect(reference)?;
    let (manifest, digest) = client
        .pull_image_manifest(reference, &auth)
        .await
        .with_context(|| login_hint(reference))?;
    let layer = match &manifest.layers[..] {
        [layer] if layer.media_type == WASM_LAYER_MEDIA_TYPE => layer,
        _ => {
            bail!("it is not a Wasm artifact, which has one layer of type {WASM_LAYER_MEDIA_TYPE}")
        }
    };
    let bytes =
        collect(client.pull_blob_stream(reference, layer).await?, limits.component_bytes(), limits)
            .await?;
    ensure!(
        Digest::of(&bytes).to_string() == layer.digest,
        "its content does not match its digest"
    );

    let stem = reference.repository().rsplit('/').next().unwrap_or_default().into();
    let signature = manifest.annotations.and_then(|mut annotations| annotations.remove(SIGNATURE));
    let signature =
        signature.and_then(|it| String::from_utf8(BASE64_STANDARD.decode(it).ok()?).ok());
    let pinned = format!("oci://{}/{}@{digest}", reference.registry(), reference.repository());
    Ok((Package { bytes, stem, signature, origin: Origin::default() }, pinned))
}

/// Pushes `package` to an `oci://` reference, with its signature if it has one.
pub async fn publish(package: Package, target: &str) -> Result<()> {
    let target =
        target.strip_prefix("oci://").ok_or_else(|| usage!("`{target}` must start with oci://"))?;
    let reference = reference(target)?;
    let (client, auth) = connect(&reference)?;
    let config = config(&package.bytes)?;
    let layers = [ImageLayer::new(package.bytes, WASM_LAYER_MEDIA_TYPE.into(), None)];
    let annotations = package
        .signature
        .map(|signature| [(SIGNATURE.into(), BASE64_STANDARD.encode(signature))].into());
    let manifest = OciImageManifest {
        media_type: Some(OCI_IMAGE_MEDIA_TYPE.into()),
        ..OciImageManifest::build(&layers, &config, annotations)
    };
    let pushed = client.push(&reference, &layers, config, &auth, Some(manifest)).await;
    pushed.map(drop).with_context(|| login_hint(&reference))
}

fn config(component: &[u8]) -> Result<Config> {
    let Contents { imports, exports, .. } = Contents::of(component).map_err(anyhow::Error::msg)?;
    let config = json!({
        "created": jiff::Timestamp::now(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [Digest::of(component)],
        "component": { "imports": imports, "exports": exports },
    });
    Ok(Config::new(config.to_string(), WASM_CONFIG_MEDIA_TYPE.into(), None))
}
