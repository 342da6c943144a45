//! The local certificate authority, with which the proxy answers for an upstream inside a tunnel.
//!
//! Its certificate is limited by name constraints to the policy's hosts. A client that trusts it has
//! therefore not let its key speak for the rest of the Internet.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose, NameConstraints, PublicKeyData,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::CertifiedKey;

use crate::clock::{self, Time};
use crate::files;
use crate::paging::Digest;
use crate::policy::Policy;

const DAY: Duration = Duration::from_hours(24);

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// The file that clients are to trust.
    pub(crate) certificate: PathBuf,
}

impl Authority {
    /// How the name in every local CA's certificate starts.
    pub(crate) const NAME: &str = "Pagewarden local CA";

    /// Makes the key on first use, and the certificate whenever the hosts are not those it names.
    pub(crate) fn open(policy: &Policy) -> io::Result<Self> {
        let folder = policy.state_dir.join("ca");
        let (key_path, certificate) = (folder.join("key.pem"), folder.join("cert.pem"));
        files::create_private_dir(&folder)?;
        let _lock = files::lock_folder_of(&key_path)?;
        let key = match files::read_text(&key_path, 1 << 16) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let key = KeyPair::generate().map_err(io::Error::other)?;
                files::replace(&key_path, key.serialize_pem().as_bytes())?;
                key
            }
            pem => KeyPair::from_pem(&pem?).map_err(|_| {
                io::Error::other(format!("{} is damaged; remove it to start a new CA", key_path.display()))
            })?,
        };

        let hosts: BTreeSet<_> = policy.upstreams.iter().map(|upstream| upstream.lists.base.host()).collect();
        let name = format!("{} {}", Self::NAME, Digest::of(&key.der_bytes()));
        let mut params = parameters(&name, 3650);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.name_constraints = Some(constraints(&hosts));

        // Text before a PEM block is a comment (RFC 7468, section 2).
        let heading = format!("{name}, for {}\n", Vec::from_iter(hosts).join(" "));
        if !std::fs::read_to_string(&certificate).is_ok_and(|pem| pem.starts_with(&heading)) {
            files::replace(
                &certificate,
                (heading + &params.self_signed(&key).map_err(io::Error::other)?.pem()).as_bytes(),
            )?;
        }
        Ok(Self { issuer: Issuer::new(params, key), certificate })
    }

    /// A certificate for one host, and the time at which to ask for another.
    pub(crate) fn issue(&self, host: &str) -> io::Result<(Arc<CertifiedKey>, Time)> {
        let mut params = parameters("Pagewarden proxy", 30);
        params.subject_alt_names =
            CertificateParams::new([host.to_owned()]).map_err(io::Error::other)?.subject_alt_names;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let chain = vec![params.signed_by(&key, &self.issuer).map_err(io::Error::other)?.into()];
        let pair =
            CertifiedKey::from_der(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into(), &super::crypto());
        Ok((Arc::new(pair.map_err(io::Error::other)?), clock::calendar() + DAY))
    }
}

fn parameters(name: &str, days: u32) -> CertificateParams {
    let now = rcgen::date_time_ymd(1970, 1, 1) + clock::calendar().since(Time::default());
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(super::random::<16>().to_vec().into());
    // A day's grace for a client whose clock is behind.
    (params.not_before, params.not_after) = (now - DAY, now + DAY * days);
    params
}

/// A kind of name that has no constraint is wholly permitted (RFC 5280, section 4.2.1.10), so each gets one.
fn constraints(hosts: &BTreeSet<&str>) -> NameConstraints {
    let subnet = |address: IpAddr, bits| GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(address, bits));
    let (addresses, names): (Vec<&str>, Vec<&str>) = hosts.iter().partition(|host| host.parse::<IpAddr>().is_ok());
    let names = if names.is_empty() { vec!["invalid"] } else { names };
    let exact = addresses
        .iter()
        .flat_map(|host| host.parse::<IpAddr>())
        .map(|address| subnet(address, if address.is_ipv4() { 32 } else { 128 }));
    let every_address = [subnet(Ipv4Addr::UNSPECIFIED.into(), 0), subnet(Ipv6Addr::UNSPECIFIED.into(), 0)];
    NameConstraints {
        permitted_subtrees: names
            .into_iter()
            .map(|name| GeneralSubtree::DnsName(name.to_owned()))
            .chain(exact)
            .collect(),
        excluded_subtrees: if addresses.is_empty() { every_address.into() } else { Vec::new() },
    }
}
