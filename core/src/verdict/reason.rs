//! Why a message was not delivered, as stable words, and what the sender can do about each.

use serde::{Deserialize, Serialize};

/// The `reason` of an event. Its snake_case spelling never changes.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    NoSuchMailbox,
    MailboxClosed,
    NoSuchDomain,
    NullMx,
    Spam,
    Blocklist,
    Authentication,
    MailboxFull,
    Policy,
    /// A limit on the sender, not on one mailbox.
    RateLimited,
    Greylisted,
    ForwardFailed,
    /// The receiving side loops the message or does not consider the domain its own.
    Routing,
    Connection,
    Dns,
    Tls,
    Expired,
    Temporary,
    Unknown,
    DomainNotVerified,
    AllRecipientsSuppressed,
    Suppressed,
    Unsubscribed,
    /// Our own relay failed or refused us.
    Relay,
    /// A hosted relay took the message and asked no server: by a list of its own, or for our account.
    RelayDropped,
    Smtputf8Unsupported,
    MessageTooLarge,
    /// A fault on our side, such as an unreadable stored body.
    Internal,
}

/// What to tell the sender.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Advice {
    pub en: &'static str,
    pub ru: &'static str,
}

impl Reason {
    /// Whether a permanent failure for this reason is a bounce.
    pub fn proves_dead(self) -> bool {
        matches!(self, Self::NoSuchMailbox | Self::MailboxClosed | Self::NoSuchDomain | Self::NullMx)
    }

    #[doc(hidden)]
    pub fn advice(self) -> Advice {
        let (en, ru) = match self {
            Self::NoSuchMailbox => (
                "The mailbox does not exist. Ask the user for another address.",
                "Такого ящика нет. Попросите у пользователя другой адрес.",
            ),
            Self::MailboxClosed => (
                "The account was closed or disabled. Ask the user for another address.",
                "Ящик удалён или отключён. Попросите у пользователя другой адрес.",
            ),
            Self::NoSuchDomain => (
                "The domain does not exist or has no mail server. Look for a typo after the @.",
                "Домена нет или у него нет почтового сервера. Проверьте, нет ли опечатки после @.",
            ),
            Self::NullMx => (
                "The domain declares that it takes no mail. Ask the user for another address.",
                "Домен объявил, что не принимает почту. Попросите у пользователя другой адрес.",
            ),
            Self::Spam => (
                "A filter took the message for spam. Keep the address; check the text, links and attachments.",
                "Фильтр счёл письмо спамом. Не удаляйте адрес; проверьте текст, ссылки и вложения.",
            ),
            Self::Blocklist => (
                "Your IP address or domain is blocked or has a poor reputation. Keep the address; ask for delisting.",
                "Ваш IP-адрес или домен в чёрном списке либо с плохой репутацией. Запросите снятие блокировки.",
            ),
            Self::Authentication => (
                "The server could not verify the sender. Check SPF, DKIM, DMARC, PTR and the return path's MX.",
                "Сервер не смог проверить отправителя. Проверьте SPF, DKIM, DMARC, PTR и MX обратного адреса.",
            ),
            Self::MailboxFull => (
                "The mailbox is full. Keep the address, and reach the user another way if it is urgent.",
                "Ящик переполнен. Не удаляйте адрес; если дело срочное, свяжитесь с пользователем иначе.",
            ),
            Self::Policy => (
                "A rule on the receiving side refused the message. Keep the address; the reply may name the rule.",
                "Письмо отклонено по правилам получателя. Не удаляйте адрес; правило может быть названо в ответе.",
            ),
            Self::RateLimited => (
                "The provider limits how much you may send. Raise your volume gradually.",
                "Почтовый сервис ограничивает объём ваших писем. Наращивайте его постепенно.",
            ),
            Self::Greylisted => (
                "The server delays mail from new senders. A retry usually passes within minutes.",
                "Сервер задерживает письма новых отправителей. Повтор обычно проходит через несколько минут.",
            ),
            Self::ForwardFailed => (
                "The address forwards to another one, which failed. Keep it, and ask the user to check forwarding.",
                "Не сработала пересылка с этого адреса на другой. Попросите пользователя проверить её настройки.",
            ),
            Self::Routing => (
                "The recipient's servers loop the message or disown the domain. Their administrator has to fix it.",
                "Серверы получателя гоняют письмо по кругу или не считают домен своим. Нужен их администратор.",
            ),
            Self::Connection => (
                "The receiving server could not be reached. If this happens everywhere, check outgoing port 25.",
                "Сервер получателя недоступен. Если так со всеми доменами, проверьте исходящий порт 25.",
            ),
            Self::Dns => (
                "The DNS lookup of the recipient's domain failed. If this happens everywhere, check your resolver.",
                "DNS-запрос о домене получателя не удался. Если так со всеми доменами, проверьте свой резолвер.",
            ),
            Self::Tls => (
                "Encryption is required but could not be set up. Keep the address; the reply tells what failed.",
                "Шифрование обязательно, но установить его не удалось. Не удаляйте адрес; причина указана в ответе.",
            ),
            Self::Expired => (
                "Temporary failures went on until time ran out. Keep the address and send again later.",
                "Временные ошибки не прекратились до конца срока доставки. Не удаляйте адрес и повторите позже.",
            ),
            Self::Temporary => (
                "The server asked to try later. The message is retried, so do not send it again.",
                "Сервер попросил повторить позже. Попытки продолжаются, отправлять письмо заново не нужно.",
            ),
            Self::Unknown => (
                "The refusal names no clear cause. Keep the address and read the reply.",
                "В отказе нет ясной причины. Не удаляйте адрес и прочитайте ответ сервера.",
            ),
            Self::DomainNotVerified => (
                "The sender's domain is not verified. Publish its DNS records and verify it. Mail that has failed must be sent again.",
                "Домен отправителя не подтверждён. Добавьте его DNS-записи и подтвердите домен. Неотправленные письма нужно отправить заново.",
            ),
            Self::AllRecipientsSuppressed => (
                "Every recipient is on the stop-list. Remove an entry only if you know that the address works.",
                "Все получатели в стоп-листе. Удаляйте запись, только если уверены, что адрес работает.",
            ),
            Self::Suppressed => (
                "The address is on the stop-list. Its entry tells why.",
                "Адрес в стоп-листе. Причина указана в его записи.",
            ),
            Self::Unsubscribed => (
                "The recipient left this list. Other mail still reaches them.",
                "Получатель отписался от этой рассылки. Остальные письма он по-прежнему получает.",
            ),
            Self::Relay => (
                "Your relay did not take the message. Check its address, credentials and limits.",
                "Ваш релей не принял письмо. Проверьте его адрес, учётные данные и лимиты.",
            ),
            Self::RelayDropped => (
                "Your relay took the message but did not send it. Keep the address; check the relay's own stop-list and your account there.",
                "Релей принял письмо, но не отправил его. Не удаляйте адрес; проверьте стоп-лист релея и свой аккаунт в нём.",
            ),
            Self::Smtputf8Unsupported => (
                "The server takes only ASCII before the @. Ask the user for an address in Latin letters.",
                "Сервер принимает перед @ только латиницу. Попросите у пользователя адрес латинскими буквами.",
            ),
            Self::MessageTooLarge => (
                "The message is larger than the server allows. Send links in place of attachments.",
                "Письмо больше, чем разрешает сервер. Замените вложения ссылками.",
            ),
            Self::Internal => (
                "Synapsea itself failed on this message. Read its log and send the message again.",
                "Сбой в самой Synapsea. Посмотрите журнал и отправьте письмо заново.",
            ),
        };
        Advice { en, ru }
    }
}
