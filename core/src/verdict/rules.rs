//! The rules, in the order in which they are tried; the first that matches decides.
//!
//! The order is the safety: every cause that leaves the address alive comes before any proof of death, and words come
//! before codes, which servers use loosely. The notation of phrases is described in [`super::wording`].

use super::Reason::{self, *};
use super::Speaker;
use super::wording::{Phrases, Wording};
use crate::reply::Stage;

pub(super) const TOO_MANY_RECIPIENTS: &str = "too-many-recipients";
pub(super) const MAILBOX_RATE: &str = "mailbox-rate";
pub(super) const CODE_NULL_MX: &str = "code-null-mx";

pub(super) struct Rule {
    pub name: &'static str,
    pub reason: Reason,
    phrases: Phrases,
    /// Enhanced codes without their class, any of which is as good as a phrase. `7.*` is the whole subject.
    codes: &'static str,
    scope: Scope,
}

enum Scope {
    Anyone,
    /// An answer to RCPT, or a report. After DATA the same words may be about an address in a header.
    Recipient,
    /// The author of a report, in its own words.
    Reporter,
    /// Hosts in these domains.
    Provider(&'static str),
    /// A reply with one of these enhanced codes.
    Code(&'static str),
    /// Words that speak of a mailbox, and not of us.
    OneMailbox,
}

static OF_A_MAILBOX: Phrases = Phrases::new(
    "BOX|@; incoming|inbound|receiving|receive; ящик*|получател*|адресат*|входящ*; empfänger*|destinat*|postfach",
);
static OF_US: Phrases = Phrases::new(
    "sender*|sending|send|sent|from|you|your|ip|client|host|domain|connection*|session*|outgoing|outbound|relay|smtp
     отправ*|ваш*",
);

const TOO_MUCH_MAIL: &str = "
    rate limit*|exceeded|control*; ratelimit*; throttl*; unusual|excessive|unexpected|high rate|volume|number
    too many|much _? connections|messages|mail|mails|emails|sessions|deliveries; sending _? too fast|quickly; slow down
    sending|send|daily|hourly|relay|connection|connections|session|concurrency quota|limit*|rate|frequency
    sender quota; max|maximum .. connections; messages|emails|mails per hour|day|minute|connection|session
    frequency limit*; message|delivery|mail rate; too frequent*
    слишком много писем|сообщений|соединений; лимит* отправ*";

/// The rule matches any of `codes` or any of `phrases`.
const fn rule(name: &'static str, reason: Reason, codes: &'static str, phrases: &'static str) -> Rule {
    Rule { name, reason, phrases: Phrases::new(phrases), codes, scope: Scope::Anyone }
}

impl Rule {
    const fn only(mut self, scope: Scope) -> Self {
        self.scope = scope;
        self
    }

    fn matches(&self, wording: &Wording, speaker: Speaker<'_>) -> bool {
        let is_in_scope = match (&self.scope, speaker) {
            (Scope::Anyone, _) | (Scope::Recipient | Scope::Reporter, Speaker::Reporter) => true,
            (Scope::Recipient, Speaker::Server { stage, .. }) => stage == Stage::Rcpt,
            (Scope::Provider(domains), Speaker::Server { host: Some(host), .. }) => {
                let host = format!(".{}", host.trim_end_matches('.').to_ascii_lowercase());
                domains.split(' ').any(|domain| host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.')))
            }
            (Scope::Code(codes), _) => codes.split(' ').any(|code| wording.code() == Some(code)),
            (Scope::OneMailbox, Speaker::Server { stage: Stage::Connect | Stage::Mail, .. }) => false,
            (Scope::OneMailbox, _) => wording.says(&OF_A_MAILBOX) && !wording.says(&OF_US),
            _ => false,
        };
        let has_code = wording.code().and_then(|code| code.get(2..)).is_some_and(|code| {
            self.codes.split(' ').any(|own| own.strip_suffix('*').map_or(own == code, |stem| code.starts_with(stem)))
        });
        is_in_scope && (has_code || wording.says(&self.phrases))
    }
}

pub(super) fn first_match(wording: &Wording, speaker: Speaker<'_>) -> Option<&'static Rule> {
    [&ALIVE[..], &DEAD, &VAGUE].into_iter().flatten().find(|rule| rule.matches(wording, speaker))
}

/// Causes that outweigh any talk of a missing mailbox in the same reply.
#[rustfmt::skip]
static ALIVE: [Rule; 24] = [
    // Amazon SES reports an address on its own list with 5.1.1, although it has asked nobody.
    rule("relay-suppression", RelayDropped, "", "suppression list; suppressed sending"),
    // A callout quotes our own server's answer, which may well be "user unknown".
    rule("sender-callout", Authentication, "", "
        sender address? verif*|callout|callback; verif*|validat* .. sender; unverified sender; callout|callback
        verification failed for sender; called .. sent rcpt"),
    rule("greylisting", Greylisted, "", "
        greylist*|graylist*|postgrey|sqlgrey|greyfix; grey|gray list*; сер* спис*|списк*"),
    rule(TOO_MANY_RECIPIENTS, Policy, "5.3", "
        too many recipients|rcpts|rcpt; recipients|rcpt per message|transaction|envelope
        number of recipients exceed*; слишком много получателей"),
    rule(MAILBOX_RATE, Policy, "2.121 2.122", "
        receiving _? mail|messages|email|emails too|at; BOX exceeded .. rate; BOX rate limit*; recipient receiving
        too many recent messages; messages to @ deferred; BOX received|receiving|receives|getting|got too; receiv* rate|limit
        to this recipient|user|mailbox per; for|per this recipient|user|mailbox exceeded; rate limit* .. recipient
        too many|much _? _? to|for same|one|single? recipient|mailbox|inbox|addressee|@
        limit*|rate .. per|for|of|to same|one|single? recipient|mailbox|inbox; mailbox|inbox .. flood*|bomb*|busy
        recipient|mailbox|inbox _? _? _? hourly|daily|incoming|inbound; лимит* _? входящ*|получени*; получает слишком"),
    rule(MAILBOX_RATE, Policy, "", TOO_MUCH_MAIL).only(Scope::OneMailbox),
    rule("sender-rate", RateLimited, "7.28 7.500 7.650 7.651", TOO_MUCH_MAIL),
    rule("mailbox-full", MailboxFull, "", "
        BOX|folder|mailfolder|disk|storage _? full; full BOX; quota|quotas|overquota|*quotaexceed*|mailboxfull
        BOX size|storage limit|exceed*; exceed*|exhaust* _? storage|mailbox; out of storage|space; BOX over .. limit
        not enough|sufficient .. space|storage; insufficient disk|mailbox space; too many messages in; no space left
        BOX .. would exceed; due to .. storage
        переполнен*|квот*|переповнен*; ящик* заполнен*; недостаточно места; нет свободного? места
        postfach .. voll; speicherplatz|speichervolumen; boite|boîte .. pleine; buzón|buzon .. lleno; casella .. piena; cuota|cota
        caixa .. cheia; skrzynka .. pełna|pelna|przepełniona; postbus|mailbox .. vol; *いっぱい*|*一杯*|*容量*|*已满*"),
    rule("message-size", MessageTooLarge, "", "
        message|mail|email|file|size _? too large|big|long; message|mail size|length .. exceed*|limit|over
        exceed* .. size; size limit; *sizelimit*; слишком большое|велик*; размер* письма|сообщения"),
    rule("smtputf8", Smtputf8Unsupported, "6.7 6.9", "smtputf8; non ascii; utf|utf8 .. address*"),
    rule("sender-authentication", Authentication, "7.20 7.21 7.22 7.23 7.24 7.26 7.27 7.30 7.509 7.515", "
        spf|dkim|dmarc|adsp|domainkeys|senderid|unauthenticated; sender policy framework; spoof*|forged
        authentication checks|level|requirements; not allowed|authorized|permitted to send mail? from; not designate"),
    rule("blocklist", Blocklist, "7.606 7.511 7.708", "
        blocklist*|blacklist*|denylist*|banlist*|dnsbl*|rbl*|dnsrbl|sbl|xbl|pbl|dbl|surbl|uribl|reputation|senderscore
        spamhaus|spamcop|sorbs|uceprotect|abusix|cloudmark|senderbase|invaluement; block|black|deny list*
        blocked using; !not listed at|on|by; ip address? .. listed|blocked|banned|rejected|denied|refused; delist*
        banned|blocked|bad sending? ip; dynamic|residential|dialup .. ip|address*; your ip|network
        too many invalid|unknown|bad|failed|nonexistent; harvest*; dictionary attack; черн* спис*; репутац*"),
    rule("reverse-dns", Authentication, "7.25", "
        ptr|rdns|fcrdns|helo|ehlo; reverse dns|lookup|hostname|name|mapping|record|resolution; your host|hostname
        client host rejected .. not find; unresolv* client|ip|relay; обратн* зон*"),
    rule("spam", Spam, "", "
        spam*|antispam|junk|ube|uce|unsolicited|phish*|virus*|malware|infected|malicious|suspicious|abusive|спам*
        bulk mail*|email*; content rejected|denied|filter*|blocked|refused|restrictions; message|mail filtered
        banned|blocked|forbidden|illegal|prohibited|executable attachment*|file*|content|url|link; security issue
        complaints; вирус*; *迷惑メール*|*垃圾邮件*"),
    rule("encryption", Tls, "7.10 7.29", "
        starttls|dane|tlsa; tls|ssl|encryption _? required|handshake|negotiation|failed|error|failure|needed
        requir*|must .. tls|encryption; mta sts; certificate"),
    rule("sender-address", Authentication, "1.7 1.8", "
        sender|senders|sending|from|return|originator domain|address|mailbox|email|path; your domain
        invalid|unknown|bad|unroutable|unrouteable|nonexistent|unresolvable|such sender|from; envelope sender|from
        sender not exist*|found|valid; sender unknown|invalid; mx or aaaa; reply to address
        from header|field; your email? address|account|mailbox; envelope|bounce|source address; in mail command"),
    rule("sender-refused", Policy, "", "
        !to sender|senders; client host|ip|address; mail from; !or ip address; from you|unknown; отправител*|відправник*
        absender*|emetteur|émetteur|expediteur|expéditeur|remitente|remetente|mittente|nadawc*"),
    rule("not-their-domain", Routing, "7.64 4.6 4.14", "
        relay|relaying _? _? denied|prohibited|disallowed|refused|forbidden; relay|relaying not; rcpthosts; as a relay
        not|unable permitted|allowed? to? relay; no|open relay|relaying; not hosted; user not local; not our|my domain
        loop|loops|looping; too many hops; hop count; forwarded more than; points back"),
    rule("malformed-message", Policy, "6.0", "
        in|to|cc|invalid|malformed|missing|duplicate _? header; header|headers syntax|error|too|not; rfc5322|rfc2822"),
    rule("restricted-recipient", Policy, "7.133 7.124 7.193", "
        authentication|auth|login required|failed|needed|failure; authrequired; must|please authenticate; smtp auth*
        not authorized|authorised|member; notauthorized; permission* to post|send; moderat*; members|subscribers only
        unauthorized; password|credentials; preferences; whitelist*|allowlist*; restricted*
        external mail|email|messages; refuses; quarantin*; user agent"),
    // Such an account comes back when its owner logs in or pays.
    rule("mailbox-locked", Policy, "", "
        BOX _? locked|frozen|blocked|suspend*; locked|frozen|blocked|suspended BOX; or blocked|suspended|locked
        on hold; reactivat*; unpaid|payment|billing; until|unless .. logs|log|login|signs|renew*|pays
        not yet; not active|activated|confirmed|verified yet; not activated; pending|awaiting|needs activation|confirmation
        заблокирован*|заблокован*|заморожен*|приостановлен*; не активирован*; еще|пока не; noch nicht; pas encore
        gesperrt*|bloqué*|bloquead*|suspendid*|suspendu*|bloccat*|sospes*|zablok*|geblokkeerd|zawieszon*"),
    rule("lookup-failure", Dns, "", "
        not found try again; servfail; name|dns|lookup .. timed|timeout|temporar*; temporar* .. lookup|dns|resolution
        host? name lookup failure; lookup failed temporarily; lookup did not complete"),
    rule("try-later", Unknown, "", "
        temporar*|temporaire*|временно|vorübergehend; try again later; closed connection; undeliverable address connect
        database|ldap|sql|system|internal error|down|failure|unavailable"),
    rule("guesswork", Unknown, "", "may|might not exist; possible reasons|causes; or _? denied|blocked; возможные причины"),
];

/// Positive evidence that the address is dead.
#[rustfmt::skip]
static DEAD: [Rule; 13] = [
    rule("null-mx", NullMx, "", "
        null mx; nullmx; domain does not accept mail|email $; domain accepts no mail; mx .. no smtp service"
    ).only(Scope::Recipient),
    rule("no-such-recipient-domain", NoSuchDomain, "4.310", "
        recipient|destination address? rejected? domain not found|exist*; not .. find recipient domain; host unknown
        unknown|invalid|nonexistent recipient|destination domain|host; bad destination system|host
        unrouteable|unroutable mail domain; nonexistentdomain"
    ).only(Scope::Recipient),
    // From a receiving server, the words of the next two rules are as likely to be about our domain.
    rule("nxdomain", NoSuchDomain, "", "
        nxdomain; domain name? _? not found|exist*; no such domain; non existent domain; nonexistent domain
        домен* _? не найден*|существует"
    ).only(Scope::Reporter),
    rule("no-mail-host", NoSuchDomain, "", "
        host|hostname not found|exist*; unknown|invalid|illegal host|domain; no such host; not find any? host|domain
        not find a mail exchanger; no mx|mail record*|exchanger*|host*|or|found|for; no relevant answers
        non existent hosts; name or service not known; no data record; unrouteable|unroutable address"
    ).only(Scope::Reporter),
    rule("mailbox-closed", MailboxClosed, "", "
        BOX now|permanently|administratively? disabled|deactivated|inactive|closed|terminated|deleted|discontinued
        BOX expired|removed|retired|abandoned|inactivated|cancelled|canceled|moved; BOX not active
        disabled|deactivated|inactive|retired email|mail? BOX; closed|terminated|deleted|expired account|mailbox
        tried to reach disabled|inactive; BOX rejected inactive|disabled
        BOX|@ no longer active|valid|exist*|available|in|on|here|used|with|employed|works
        BOX no longer accepts|accepting|receiving mail|email|messages; BOX not in use any|anymore|$
        BOX|employee|@ left _? company|organization|organisation|firm; BOX out of service|use; BOX disable|delete|expire $
        ящик*|аккаунт*|запись|пользовател*|адрес* был|была? удален*|отключен*|закрыт*|неактив*|деактивирован*
        konto|postfach|benutzer ist|wurde? deaktiviert|gelöscht|inaktiv
        compte|boite|boîte est? désactiv*|desactiv*|inacti*|supprim*
        cuenta|conta|buzón|buzon|casella está|esta? desactivad*|desativad*|disattivat*|inactiv*|inativ*|cancelad*"),
    rule("no-such-mailbox", NoSuchMailbox, "", "
        no such local|virtual|valid|email|mail? BOX|email; nosuchuser|userunknown|*recipientnotfound*|*recipnotfound*
        BOX name? unknown|nonexistent|unallocated|unrecognized|unrecognised !error|host|domain|reason
        unknown|nonexistent|nonexistant|unrecognized|unrecognised local|virtual|email|mail? BOX !error
        BOX name? non existent|existant; non|not existent|existant|existing email|mail? BOX
        BOX|@|email !domain|host|file|directory|folder? not exist*; tried to reach does not exist
        BOX|@ name? not found|known|recognized|recognised; BOX|@ could|can not found|located; user|mailbox _ not found
        not listed in .. directory|book; BOX not in .. directory|ldap; not in valid? recipient|user list|table
        no BOX here|found|by|with|named|for; not|unable|failed to? find|locate BOX; unknown or illegal alias|user
        user does not have _? account; BOX not registered|provisioned|defined; not our customer; unknown local part
        invalid|illegal|bad destination|final? delivery? mailbox|recipient|recipients|user|userid|rcpt|addressee
        not valid|known user|mailbox|recipient; mailbox|recipient|user address|name? invalid
        mailbox|recipient|user address|name? not valid; BOX marked|flagged as? invalid|nonexistent|unknown"),
    // The same, with its words misspelled, left out or in another order.
    rule("no-such-mailbox-loosely", NoSuchMailbox, "", "
        BOX name|id? unknow|unkown|unknwon|uknown|notfound|notexist*|inexist*|nonexisting|unexist*|absent !error|host|domain
        unknow|unkown|unknwon|uknown|inexist*|nonexisting|unexist* local|email|mail? BOX
        BOX|@ name|id? no|non|doesnt|dont|dosnt|isnt|never exist*|found; no|not|non exist* such|email|mail? BOX
        BOX|@ name|id? dose|doest|doe|can? not exit|exits|exsit*|exist*|find|fond; not|no found such? BOX
        no|not such e? one|name|id|mail|rcptto|destination|customer; not such BOX; no _? one|body by name; nobody .. by name
        no local|virtual|registered|known user|mailbox|account here|$|@|at|on; we not know|recognize|recognise? BOX
        user|recipient|addressee|person|@ not _? account|mailbox $|here|on|at|with|@
        BOX|@ not present|listed|configured|registered in|on|at|here|$; not local|registered|existing user|mailbox|recipient
        BOX|@ not in|on _? _? _? list|table|map|database|db|directory $|@|of|here"),
    rule("no-such-mailbox-translated", NoSuchMailbox, "", "
        пользовател*|ящик*|адрес*|получател*|запись|аккаунт* _? не найден*|существует|зарегистрирован*|обнаружен*
        нет такого пользовател*|ящик*|адрес*|получател*|почтов*; такого пользовател*|ящик*|адрес*|получател* нет
        неизвестн*|несуществующ* почтов*? пользовател*|ящик*|адрес*|получател*; получател*|пользовател* неизвест*
        користувач*|скриньк*|адрес* не знайден*|існує
        unbekannte* empfänger|empfaenger|benutzer; empfänger*|empfaenger*|benutzer*|postfach|adresse ist? unbekannt
        empfänger*|benutzer|teilnehmer|postfach|adresse existiert nicht
        empfänger*|benutzer|postfach nicht gefunden|vorhanden|bekannt
        destinataire|utilisateur inconnu*|invalide|inexistant*|introuvable; adresse|compte|boite|boîte n existe pas
        usuario|usuário|destinatario|destinatário|buzón|buzon|conta|cuenta desconocid*|desconhecid*|inexistente
        usuario|usuário|destinatario|destinatário|buzón|buzon|conta|cuenta no|não|nao existe|encontrad*
        utente|destinatario|casella|indirizzo sconosciut*|inesistente; utente|destinatario|casella non esiste*|trovat*
        onbekende gebruiker|ontvanger; gebruiker|ontvanger|adres onbekend; gebruiker|ontvanger|adres bestaat niet
        nie ma takiego użytkownika|uzytkownika|konta|adresu; użytkownik|uzytkownik|konto|skrzynka nie istnieje
        uživatel|uzivatel|schránka|schranka neexistuje; okänd användare|mottagare; ukjent|ukendt bruker|bruger
        пользовател*|ящик*|адрес*|получател* _? отсутствует; неверн*|недействительн* адрес получател*
        kein|keine solche* benutzer|empfänger|postfach|adresse; adresse|boite|boîte|compte inconnu*|inexistant*
        dirección|direccion|endereço|endereco|caixa _? _? no|não|nao existe; no|não|nao existe el|la|o? usuario|usuário|cuenta|conta
        nieznany użytkownik|uzytkownik|adresat|odbiorca; neznámý|neznamy uživatel|uzivatel|příjemce|prijemce
        tuntematon käyttäjä|vastaanottaja; ismeretlen felhasználó|címzett; utilizator|destinatar necunoscut|inexistent
        존재하지 않는 계정*|사용자*|주소*; *无此用户*|*用戶不存在*|*帐号不存在*|*账号不存在*|*地址不存在*|*ユーザーが見つかりません*
        kullanıcı|alıcı bulunamadı; *ユーザー不明*|*ユーザーが存在しません*|*アドレスが存在しません*|*宛先不明*
        *用户不存在*|*邮箱不存在*|*收件人不存在*|*查无此*"),
    rule("bad-address", NoSuchMailbox, "", "
        invalid|bad e? email|mail|destination? address; not valid e? email|mail|rfc? address; address invalid
        unrouteable|unroutable mail? address; email not found; no valid mailbox; malformed recipient address"
    ).only(Scope::Recipient),
    rule("bad-recipient", NoSuchMailbox, "", "
        invalid|illegal|bad|wrong|incorrect rcptto|receiver|account|username|localpart|destination $|@|address|name
        wrong|incorrect recipient|user|mailbox; rcptto|receiver|account|username|@ invalid|illegal|unknown $
        rcptto|receiver not exist*|found|valid; validrcptto; not valid account|username; @ not valid|known $|here|at|on"
    ).only(Scope::Recipient),
    // Elsewhere the same words cover blocks and policies too.
    rule("microsoft-directory", NoSuchMailbox, "", "
        recipient address rejected access denied; action not taken mailbox unavailable"
    ).only(Scope::Provider("protection.outlook.com hotmail.com protection.office365.us mx.microsoft")),
    rule("united-internet-directory", NoSuchMailbox, "", "
        action not taken mailbox unavailable"
    ).only(Scope::Provider("gmx.net gmx.com web.de mail.com kundenserver.de ionos.de ionos.com 1and1.com")),
    rule("bad-destination", NoSuchDomain, "", "
        domain|host name? not found|exist*; no such domain|host; unknown|invalid domain|host"
    ).only(Scope::Code("5.1.2 5.4.4")),
];

/// What is left: words too general to outweigh a missing mailbox, and then the codes alone.
#[rustfmt::skip]
static VAGUE: [Rule; 11] = [
    rule("unreachable", Connection, "4.1 4.2", "
        connect|connection|connecting .. refused|reset|timed|timeout|lost|closed|dropped|died|failed|error; timed out
        unable|not|failed|failure .. connect|establish; lost connection; no route to host; socket|network error
        host|network|server unreachable; host|server not reachable|responding; requests to connect"
    ).only(Scope::Reporter),
    rule("policy", Policy, "", "
        policy|policies|denied|block*|prohibit*|forbidden|banned|filter*|rule|rules|security|administrative*
        not allowed|permitted; политик*|запрещен*"),
    // Cisco's gateways, wherever they stand, say just this when the directory has no such person.
    rule("gateway-directory", NoSuchMailbox, "", "^ address rejected").only(Scope::Code("5.1.0")),
    rule("code-no-such-mailbox", NoSuchMailbox, "1.1", ""),
    rule("code-mailbox-moved", MailboxClosed, "1.6", ""),
    rule("code-no-such-domain", NoSuchDomain, "1.2", "").only(Scope::Reporter),
    rule(CODE_NULL_MX, NullMx, "1.10", "").only(Scope::Recipient),
    rule("code-mailbox-full", MailboxFull, "2.2", ""),
    rule("code-message-size", MessageTooLarge, "2.3 3.4", ""),
    rule("code-routing", Routing, "4.4", ""),
    rule("code-policy", Policy, "7.*", ""),
];
