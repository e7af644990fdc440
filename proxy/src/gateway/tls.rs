//! The server's certificate, and the check of clients' certificates. The files are watched like the config, so a renewed
//! certificate causes a reload, and a broken one leaves the old one in use.

use std::{fmt::Display, path::Path, sync::Arc};

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject};
use rustls::server::{WebPkiClientVerifier, danger::ClientCertVerifier};
use rustls::{RootCertStore, ServerConfig, ServerConnection};
use tokio_rustls::TlsAcceptor;
use waypost_config::{Config, Place, Problem, TlsSettings};

pub(crate) const ALPN_HTTP2: &[u8] = b"h2";

#[derive(Clone)]
pub(crate) struct Tls {
    pub(crate) acceptor: TlsAcceptor,
    /// Set when clients need a certificate.
    verifier: Option<Arc<dyn ClientCertVerifier>>,
}

/// What a handshake established. Each request on the connection carries it as an extension.
pub(crate) struct Session {
    client_chain: Vec<CertificateDer<'static>>,
    verified_by: Option<Arc<dyn ClientCertVerifier>>,
}

impl Tls {
    pub(crate) fn load(config: &Config, files: &TlsSettings) -> Result<Self, Problem> {
        // Every file is read, and so watched, before any error is returned.
        let (cert, key) = (PemFile::read(config, "cert", &files.cert), PemFile::read(config, "key", &files.key));
        let ca = files.client_ca.as_ref().map(|path| PemFile::read(config, "client_ca", path));
        let crl = files.client_crl.as_ref().map(|path| PemFile::read(config, "client_crl", path));
        let (cert, key, ca, crl) = (cert?, key?, ca.transpose()?, crl.transpose()?);

        let verifier = ca.map(|ca| client_verifier(&ca, crl.as_ref())).transpose()?;
        let chain = cert.items("certificate")?;
        // The parser's own error may quote the file, which is a secret.
        let private_key = PrivateKeyDer::from_pem_slice(key.text.as_bytes()).map_err(|_| {
            key.problem("holds no PEM private key. If it has a passphrase, remove that with `openssl pkey`")
        })?;
        let mut server = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| cert.problem(error))?
            .with_client_cert_verifier(verifier.clone().unwrap_or_else(WebPkiClientVerifier::no_client_auth))
            .with_single_cert(chain, private_key)
            .map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => key.problem(
                    "is not the key of the first certificate in server.tls.cert. Put the server's own certificate \
                     first, and use the key that it was issued for",
                ),
                rustls::Error::InvalidCertificate(error) => {
                    cert.problem(format!("is not a valid X.509 version 3 certificate: {error}"))
                }
                error => {
                    key.problem(format!("cannot be used: {error}. Use RSA of 2048 bits or more, ECDSA or Ed25519"))
                }
            })?;
        server.alpn_protocols = vec![ALPN_HTTP2.to_vec(), b"http/1.1".to_vec()];
        Ok(Self { acceptor: Arc::new(server).into(), verifier })
    }

    pub(crate) fn session(&self, connection: &ServerConnection) -> Session {
        let client_chain = connection.peer_certificates().unwrap_or_default().to_vec();
        Session { client_chain, verified_by: self.verifier.clone() }
    }

    /// A connection from before a reload is verified again, so that a revoked certificate stops working at once.
    pub(crate) fn admits(&self, session: &Session) -> bool {
        let Some(verifier) = &self.verifier else { return true };
        let Some((certificate, intermediates)) = session.client_chain.split_first() else { return false };
        session.verified_by.as_ref().is_some_and(|earlier| Arc::ptr_eq(earlier, verifier))
            || verifier.verify_client_cert(certificate, intermediates, UnixTime::now()).is_ok()
    }
}

/// A client with no certificate completes the handshake, so that probes work and others get an error that they can read.
fn client_verifier(ca: &PemFile<'_>, crl: Option<&PemFile<'_>>) -> Result<Arc<dyn ClientCertVerifier>, Problem> {
    let mut roots = RootCertStore::empty();
    for certificate in ca.items("certificate")? {
        roots.add(certificate).map_err(|error| ca.problem(format!("holds an unusable certificate: {error}")))?;
    }
    WebPkiClientVerifier::builder_with_provider(Arc::new(roots), Arc::new(aws_lc_rs::default_provider()))
        .with_crls(crl.map(|crl| crl.items("revocation list")).transpose()?.unwrap_or_default())
        .only_check_end_entity_revocation()
        .allow_unauthenticated()
        .build()
        .map_err(|error| crl.unwrap_or(ca).problem(format!("cannot be used: {error}")))
}

struct PemFile<'a> {
    setting: &'static str,
    path: &'a Path,
    text: String,
}

impl<'a> PemFile<'a> {
    fn read(config: &Config, setting: &'static str, path: &'a Path) -> Result<Self, Problem> {
        let file = Self { setting, path, text: String::new() };
        match config.read_and_watch(path) {
            Ok(Some(text)) => Ok(Self { text, ..file }),
            Ok(None) => Err(file.problem("does not exist. A relative path starts at the config's folder")),
            Err(problem) => {
                Err(file.problem(format!("must be a PEM file that Waypost can read, but {}", problem.message)))
            }
        }
    }

    fn items<T: PemObject>(&self, kind: &str) -> Result<Vec<T>, Problem> {
        match T::pem_slice_iter(self.text.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(items) if !items.is_empty() => Ok(items),
            _ => Err(self.problem(format!("holds no whole PEM {kind}. Check that it is the right file, and complete"))),
        }
    }

    fn problem(&self, message: impl Display) -> Problem {
        let place = Place(format!("server.tls.{}", self.setting));
        Problem { place, message: format!("{} {message}", self.path.display()) }
    }
}
