//! Locates Redis: either at a fixed address, or by asking its sentinels for the current primary.

use std::time::Duration;

use futures_util::future::select_ok;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, RedisResult, aio::MultiplexedConnection};
use waypost_registry::store::StoreError;

const SENTINEL_FORM: &str = "redis+sentinel://:PASSWORD@HOST:26379,HOST:26379/SERVICE/0?sentinel_password=PASSWORD";
const SENTINEL_PORT: u16 = 26379;
const SENTINEL_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Address {
    /// With sentinels, this supplies every connection setting except the host and port.
    server: Client,
    sentinels: Vec<Client>,
    service: String,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, StoreError> {
        let unlike = |form: &str| StoreError(format!("it is not like {form}"));
        match url.split_once("+sentinel://") {
            Some((scheme, rest)) => Self::with_sentinels(scheme, rest).ok_or_else(|| unlike(SENTINEL_FORM)),
            None => {
                let server = Client::open(url).map_err(|_| unlike("redis://:PASSWORD@HOST:6379/0"))?;
                Ok(Self { server, sentinels: Vec::new(), service: String::new() })
            }
        }
    }

    fn with_sentinels(scheme: &str, rest: &str) -> Option<Self> {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (hosts, path) = rest.split_once('/')?;
        let (service, database) = path.split_once('/').unwrap_or((path, "0"));
        // Some clients put the database first.
        let is_number = |text: &str| text.parse::<u32>().is_ok();
        let (service, database) =
            if is_number(service) && !is_number(database) { (database, service) } else { (service, database) };
        let (mut user, mut password) = ("", "");
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=')? {
                ("sentinel_username", value) => user = value,
                ("sentinel_password", value) => password = value,
                _ => return None,
            }
        }
        let sentinel = |host: &str| {
            let has_port = host.rsplit_once(':').is_some_and(|(_, port)| is_number(port));
            let port = if has_port { String::new() } else { format!(":{SENTINEL_PORT}") };
            Client::open(format!("{scheme}://{user}:{password}@{host}{port}")).ok()
        };
        Some(Self {
            server: Client::open(format!("{scheme}://{login}@primary/{database}")).ok()?,
            sentinels: hosts.split(',').map(sentinel).collect::<Option<_>>()?,
            service: Some(service).filter(|service| !service.is_empty())?.to_owned(),
        })
    }

    pub(crate) fn database(&self) -> i64 {
        self.server.get_connection_info().redis_settings().db()
    }

    /// Called for every new connection, so that a failover is followed.
    pub(crate) async fn primary(&self) -> Result<Client, StoreError> {
        if self.sentinels.is_empty() {
            return Ok(self.server.clone());
        }
        let asked = self.sentinels.iter().map(|sentinel| Box::pin(self.ask(sentinel)));
        select_ok(asked).await.map(|(primary, _)| primary).map_err(|why| StoreError(format!("Redis Sentinel: {why}")))
    }

    async fn ask(&self, sentinel: &Client) -> Result<Client, Box<dyn std::error::Error + Send + Sync>> {
        let mut command = redis::cmd("SENTINEL");
        command.arg("get-master-addr-by-name").arg(&self.service);
        let found: Option<(String, u16)> = command.query_async(&mut connect(sentinel, SENTINEL_TIMEOUT).await?).await?;
        let (host, port) = found.ok_or_else(|| format!("it watches no service named `{}`", self.service))?;
        let info = self.server.get_connection_info().clone();
        let address = match info.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host, port),
        };
        let primary = Client::open(info.set_addr(address))?;
        // A sentinel that missed a failover names a replica. Test a write, so that its answer can't win the race.
        probe_write(&mut connect(&primary, SENTINEL_TIMEOUT).await?).await?;
        Ok(primary)
    }
}

pub(crate) async fn connect(client: &Client, timeout: Duration) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new().set_connection_timeout(Some(timeout)).set_response_timeout(Some(timeout));
    client.get_multiplexed_async_connection_with_config(&config).await
}

pub(crate) async fn probe_write(connection: &mut MultiplexedConnection) -> RedisResult<()> {
    redis::cmd("SET").arg(format!("{}:probe", crate::PREFIX)).arg(1).exec_async(connection).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentinel_url_has_hosts_a_service_and_two_logins() {
        for path in ["main/2", "2/main"] {
            let url = format!("redis+sentinel://:p%40ss@one.test,two.test:5000/{path}?sentinel_password=other");
            let address = Address::parse(&url).unwrap();
            let password =
                |client: &Client| client.get_connection_info().redis_settings().password().map(str::to_owned);
            let hosts: Vec<_> =
                address.sentinels.iter().map(|it| it.get_connection_info().addr().to_string()).collect();
            assert_eq!(hosts, ["one.test:26379", "two.test:5000"]);
            assert_eq!((address.service.as_str(), address.database()), ("main", 2));
            let passwords = [&address.server, &address.sentinels[0]].map(password);
            assert_eq!(passwords, ["p@ss", "other"].map(|it| Some(it.into())));
        }
    }

    #[test]
    fn a_wrong_sentinel_url_is_answered_with_the_right_form() {
        let error = Address::parse("redis+sentinel://:hunter2@one.test").err().unwrap().0;
        assert!(error.contains("/SERVICE") && !error.contains("hunter2"));
    }
}
