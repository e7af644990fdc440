//! Collects a provider's credentials. Only its own settings and variables are read, so it never gets another's key.

use secrecy::SecretString;
use waypost_auth::{CallerKeys, Credential};
use waypost_config::{Place, ProviderSettings};
use waypost_providers::ProviderSpec;
use waypost_registry::{Pooled, PooledSecret};

use crate::compile::Compiler;

/// The `auth_mode` that asks for no identity.
const KEY_MODE: &str = "api_key";
const PASSTHROUGH: &str = "passthrough";

impl Compiler<'_> {
    /// Uses the first of these that exists: the config's `auth_mode`; a pool of the config's keys, the variables and
    /// the plugins' sources; the catalog's `auth_mode`.
    pub(super) fn credentials(
        &mut self,
        spec: &ProviderSpec,
        settings: &ProviderSettings,
    ) -> Result<Vec<Credential>, String> {
        let endpoint = &settings.endpoint;
        if endpoint.auth_mode.as_deref() == Some(PASSTHROUGH) {
            if endpoint.has_key_source() {
                let message =
                    format!("{}'s key is not used, since `auth_mode: passthrough` sends the caller's", spec.id);
                self.warn(&settings.place, message);
            }
            self.has_passthrough = true;
            return Ok(vec![Credential::passthrough()]);
        }
        if let Some(mode) = endpoint.auth_mode.as_deref().filter(|mode| *mode != KEY_MODE) {
            return self.identity(mode);
        }
        // If the config names a key, one that happens to be in the environment is not used.
        let variables = match &endpoint.key_env {
            Some(name) => std::slice::from_ref(name),
            None if endpoint.has_key_source() => &[],
            None => spec.key_env.as_slice(),
        };
        let written = endpoint.api_keys.iter().enumerate().map(|(at, key)| (format!("api_keys[{at}]"), key.clone()));
        let exported = variables.iter().map(|name| self.exported_keys(spec, name)).find(|keys| !keys.is_empty());
        let keys = written.chain(exported.unwrap_or_default());
        let keys = keys.map(|(label, key)| Ok(Pooled { label, secret: PooledSecret::Key(key) }));
        let Self { config, registries, .. } = *self;
        let added = registries.credential_pools.iter().flat_map(|(_, it)| it.credentials(config, spec, settings));

        let (mut pool, mut problem) = (Vec::<Credential>::new(), None);
        for found in keys.chain(added) {
            match found.and_then(|pooled| Credential::pooled(pooled).map_err(|error| error.to_string())) {
                Ok(credential) if pool.iter().any(|other| other.fingerprint == credential.fingerprint) => {}
                Ok(credential) => pool.push(credential),
                Err(message) => {
                    self.warn(&settings.place, message.clone());
                    problem.get_or_insert(message);
                }
            }
        }
        match problem {
            _ if !pool.is_empty() => Ok(pool),
            Some(message) => Err(message),
            None => self.without_a_key(spec, settings),
        }
    }

    fn without_a_key(&self, spec: &ProviderSpec, settings: &ProviderSettings) -> Result<Vec<Credential>, String> {
        let id = &spec.id;
        match (&settings.endpoint.key_env, &spec.auth_mode, &spec.cli_login, spec.key_env.first()) {
            // People paste the key itself into `key_env`, so it is echoed only if it looks like a variable's name.
            (Some(name), ..) if is_variable_name(name) => Err(format!("{id} has no key: set {name}")),
            (Some(_), ..) => Err(format!("{id} has no key: key_env takes a variable's name, and api_key the key")),
            _ if settings.oauth.client_id.is_some() => Err(format!("{id} has no login: run `waypost auth login {id}`")),
            (None, Some(mode), ..) => self.identity(mode),
            _ if spec.key_optional => Ok(vec![Credential::anonymous()]),
            (None, None, Some(login), _) => Err(format!("{id} has no login: run `{}`", login.command)),
            (None, None, None, Some(name)) => Err(format!("{id} has no key: set {name}, or providers.{id}.api_key")),
            (None, None, None, None) => Err(format!("{id} has no key: set providers.{id}.api_key")),
        }
    }

    /// `NAME`, and then `NAME_2`, `NAME_3` and so on as far as the first gap.
    fn exported_keys(&mut self, spec: &ProviderSpec, name: &str) -> Vec<(String, SecretString)> {
        let env = &self.config.env;
        let numbered = (2..).map(|number| format!("{name}_{number}")).take_while(|name| env.get(name).is_some());
        let names = [name.to_owned()].into_iter().chain(numbered);
        names.filter_map(|name| self.exported_key(spec, &name).map(|key| (name, key))).collect()
    }

    /// Reads a key from a variable, unless it is a caller key that was exported for Waypost's own clients.
    fn exported_key(&mut self, spec: &ProviderSpec, name: &str) -> Option<SecretString> {
        let env = &self.config.env;
        let key = env.secret(name)?;
        let for_clients = spec.base_url_env.iter().filter_map(|name| env.get(name)).any(|url| self.points_to_self(url));
        if for_clients && CallerKeys::new(&self.config.settings).contains(&key) {
            self.warn(&Place(name.to_owned()), format!("this is a key to Waypost, so it is not sent to {}", spec.id));
            return None;
        }
        Some(key)
    }

    fn identity(&self, mode: &str) -> Result<Vec<Credential>, String> {
        let known = &self.registries.auth_providers;
        let identity = known.get(mode).ok_or_else(|| {
            let known: Vec<_> = [KEY_MODE, PASSTHROUGH].into_iter().chain(known.names()).collect();
            format!("this build has no auth_mode `{mode}`; it has {}", known.join(", "))
        })?;
        Ok(vec![Credential::identity(mode, identity.clone())])
    }
}

fn is_variable_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}
