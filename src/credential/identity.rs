//! A certificate and its key, for a TLS listener or an upstream that wants mutual TLS.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use secrecy::ExposeSecret;

use super::Opener;
use super::secret::{Secret, Shape};
use crate::policy::{Certificate, Mistake};

pub(crate) struct Identity {
    chain: Arc<Secret>,
    key: Arc<Secret>,
    /// The latest pair that fitted together, and the versions that were last tried.
    current: Mutex<(Arc<CertifiedKey>, [u32; 2])>,
}

impl Identity {
    pub(super) fn open(certificate: &Certificate, opener: &mut Opener<'_>) -> Result<Arc<Self>, Mistake> {
        let (chain, key) =
            (opener.open(&certificate.chain, Shape::Lines)?, opener.open(&certificate.key, Shape::Lines)?);
        let cure = "give a certificate chain and its unencrypted key, both in PEM form";
        let pair = pair(&chain, &key).map_err(|cause| opener.mistake(&certificate.key, &format!("{cause}\n{cure}")))?;
        Ok(Arc::new(Self { chain, key, current: Mutex::new((pair, [0; 2])) }))
    }

    /// Two files are never replaced at one instant, so the old pair serves until the new one fits.
    fn current(&self) -> Arc<CertifiedKey> {
        let (mut current, versions) = (self.current.lock(), [self.chain.version(), self.key.version()]);
        if std::mem::replace(&mut current.1, versions) != versions {
            match pair(&self.chain, &self.key) {
                Ok(pair) => current.0 = pair,
                Err(cause) => tracing::warn!("the previous certificate stays in use: {cause}"),
            }
        }
        Arc::clone(&current.0)
    }
}

fn pair(chain: &Secret, key: &Secret) -> Result<Arc<CertifiedKey>, &'static str> {
    let (chain, key) =
        chain.current().ok().zip(key.current().ok()).ok_or("the certificate or its key cannot be read")?;
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain.expose_secret().as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or("`cert` holds no certificate")?;
    let key =
        PrivateKeyDer::from_pem_slice(key.expose_secret().as_bytes()).map_err(|_| "`key` holds no private key")?;
    CertifiedKey::from_der(chain, key, &super::crypto()).map(Arc::new).map_err(|_| "`key` is not the key of `cert`")
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}
