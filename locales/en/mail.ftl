## Overview

period = Period
period-day = 24 hours
period-week = 7 days
period-month = 30 days
checklist-title = Get started
checklist-progress = { $done } of { $all }
step-endpoint = Add a webhook endpoint
step-hint-endpoint = The URL where your application will learn what became of each email.
step-action-endpoint = Add endpoint
step-email = Send a test email
step-hint-email = The built-in simulator receives it, so you need no domain yet.
step-action-email = Send email
step-webhook = Receive your first webhook
step-hint-webhook = It counts as delivered once your endpoint answers with a 2xx.
step-action-webhook = See requests
step-key = Create an API key
step-hint-key = Your application sends mail with it, over HTTP or SMTP.
step-action-key = Create key
step-domain = Verify your domain
step-hint-domain = Publish a few DNS records, and you can write to real people.
step-action-domain = Set up domain
look = View
high-bounced = { $rate } of your mail bounces, out of { $count } attempted
high-hint-bounced = Providers start to distrust a sender at about 5%. Confirm addresses at sign-up, and stop writing to old ones.
high-complained = { $rate } of your mail is reported as spam, out of { $count } attempted
high-hint-complained = Gmail asks for less than 0.1%, and 0.3% is its limit. Write only to people who expect it, and make it easy to unsubscribe.
chart-outcomes = Recipients
measure-sent = Sent, no report
measure-delivered = Delivered
measure-bounced = Bounced
measure-rejected = Rejected
measure-complained = Complaints
measure-recipients = Recipients
measure-attempted = Attempted
measure-pending = Waiting
measure-expired = Expired
measure-not_sent = Not sent
measure-opened = Opened
measure-clicked = Clicked
meaning-recipients = Everyone whom an accepted email was for
meaning-attempted = Neither waiting nor held back: the base of every rate
meaning-pending = Scheduled, queued, or waiting for a retry
meaning-sent = Handed to a relay that has said no more
meaning-delivered = Taken by their server, and not returned later
meaning-bounced = The address is dead
meaning-rejected = Refused for another reason than the address
meaning-expired = No server took the mail in time
meaning-not_sent = Stop-listed, canceled, from an unverified domain, or failed on our side
meaning-complained = Reported the mail as spam
meaning-opened = People who opened at least once; machines are left out
meaning-clicked = People who clicked at least once; machines are left out
chart-problems = Problems
chart-opens = People who opened
chart-clicks = People who clicked
providers = Receiving providers
providers-hint = The largest. Rates are of those attempted.
provider = Provider
top-reasons = Top reasons for refusals
no-mail-in-period = No mail in this period
no-mail-in-period-hint = Send some, and you will see how each provider receives it.
queue = Queue
waiting-queued = Emails waiting to leave
waiting-delivery_delayed = Emails waiting for a retry
waiting-scheduled = Emails scheduled
waiting-longest = Longest wait, lists aside
waiting-webhooks = Webhooks waiting

## Emails

email = Email
address-or-id = Address, subject, Message-ID or id
tag = Tag
tags = Tags
recipient = Recipient
subject = Subject
no-subject = (no subject)
from = From
to = To
cc = Cc
bcc = Bcc
reply-to = Reply to
list = List
metadata = Metadata
no-emails = No emails yet
no-emails-hint = Send one from here, or from your application with an API key.
no-such-emails-hint = A tag must be typed in full. Old emails are removed when their retention ends.
send-test-email = Send a test email
simulator-hint = Mail to simulator.test stays on this server. Try bounced@, rejected@, complained@, opened@ or clicked@ for other events.
sample-subject = Hello from Synapsea
sample-text = If you can read this, sending works.
email-accepted = The email has been accepted
cancel-email = Cancel sending
cancel-email-question = Cancel this email for everyone who is still waiting for it?
email-canceled = Those who were waiting will not get the email
email-already-left = Too late: the email is no longer waiting
nothing-found-yet = Nothing so far
nothing-found-yet-hint = Go on to older emails, or narrow the dates.
searched-to = Searched as far as
drop-filter = Remove this filter
send-by = Not sent after
essential = Essential
essential-hint = Not tracked; passes a complaint
resent-from = A repeat of
resent-as = Sent again as
resend-email = Send again
resend-email-hint = They get a new email with the same content. The stop-list applies.
resend-failed = The new email was not sent; its timeline says why
resend-many = Send many again
resend-many-hint = Each recipient is taken once. Stop-listed addresses, expired codes and removed content are left out.
resend-reason = Reason
any-reason = Any reason
recipients-domain = Recipients’ domain
count-recipients = Count recipients
nobody-to-resend = Nobody is left to send to again.
resend-count =
    { $count ->
        [one] Send again to { $count } recipient
       *[other] Send again to { $count } recipients
    }
resend-begun =
    { $count ->
        [one] { $count } recipient will get the email again
       *[other] { $count } recipients will get their emails again
    }
status-scheduled = Scheduled
status-queued = Queued
status-sent = Sent
status-delivery_delayed = Delayed
status-delivered = Delivered
status-opened = Opened
status-clicked = Clicked
status-bounced = Bounced
status-rejected = Rejected
status-failed = Failed
status-suppressed = Stop-listed
status-canceled = Canceled
status-complained = Complaint
timeline = Timeline
accepted = Accepted by Synapsea
events-left-out =
    { $count ->
        [one] { $count } more event
       *[other] { $count } more events
    }
see-stop-list = Look it up in the stop-list
machine-apple_privacy = Machine: Apple Mail privacy
machine-gmail_prefetch = Machine: Gmail prefetch
machine-scanner = Machine: scanner
machine-burst = Machine: all links at once
content = Content
view-preview = Preview
view-text = Text
view-source = Source
preview-hint = Remote images and links are off, so looking does not count as an open.
inbox-hint = Links work and count as clicks. Remote images are off, so this is not an open.
content-cut = This is only the start. Download the .eml file for the rest.
no-content = The content is no longer kept
no-content-hint = To keep it longer, raise SYNAPSEA_BODY_RETENTION.

## Why mail was refused

reason-no_such_mailbox = No such mailbox
reason-mailbox_closed = Mailbox closed
reason-no_such_domain = No such domain
reason-null_mx = Domain takes no mail
reason-spam = Spam filter
reason-blocklist = Blocklist
reason-authentication = SPF, DKIM or DMARC
reason-mailbox_full = Mailbox full
reason-policy = Receiver’s policy
reason-rate_limited = Rate limit
reason-greylisted = Greylisting
reason-forward_failed = Broken forward
reason-routing = Routing
reason-connection = No connection
reason-dns = DNS failure
reason-tls = TLS failure
reason-expired = Out of time
reason-temporary = Temporary failure
reason-unknown = Unclear
reason-domain_not_verified = Domain not verified
reason-all_recipients_suppressed = All on the stop-list
reason-suppressed = On the stop-list
reason-unsubscribed = Unsubscribed
reason-relay = Relay failure
reason-relay_dropped = Dropped by the relay
reason-smtputf8_unsupported = Non-ASCII address
reason-message_too_large = Too large
reason-internal = Internal failure

## Domains

domain = Domain
domains-hint = Mail can be sent only from a verified domain.
domains-dev-hint = In development mode any sender is allowed, verified or not.
add-domain = Add domain
domain-name-hint = What follows the @ in your sender’s address.
no-domains = No domains yet
no-domains-hint = Add the domain that you send from, and you will get the DNS records to publish.
domain-verified = Verified
domain-pending = Pending
domain-added = Domain added. Now publish its records
domain-rival = Another project has this domain, or one beside it
domain-rival-named = The project “{ $name }” has this domain, or one beside it
domain-rival-hint = These records let the project “{ $project }” send mail in the domain’s name. Publish them only if you mean to allow that.
domain-key-gone = The DKIM record is gone from DNS
domain-key-gone-hint = Publish it again. Without it, the domain stays verified only until
domain-found-verified = Checked: the domain is verified
domain-found-pending = Checked: some records are not in place yet
check-now = Check now
checked = Checked
dns-records = DNS records
dns-records-hint = Add these records at your DNS host. If it appends the domain to names by itself, take the shorter name. A change can take up to an hour to show; this page keeps checking.
purpose-dkim = DKIM
purpose-spf = SPF
purpose-return_path = Return path
purpose-dmarc = DMARC
purpose-hint-dkim = Lets receivers check the signature on your mail.
purpose-hint-spf = Allows this server, or its relay, to send for the domain. If the name has an SPF record already, add to that one.
purpose-hint-return_path = Brings bounces and complaints back to this server.
purpose-hint-dmarc = Tells receivers what to do with forged mail. If you have one already, keep it.
recommended = Recommended
record-verified = Found
record-missing = Not found
record-wrong = Wrong
record-unknown = Not checked
record-type = Type
record-name = Name
record-value = Value
priority = priority { $number }
found-in-dns = In DNS now:
tracking = Tracking
tracking-hint = The default for mail from this domain. An email can override it.
tracking-needs-url = Nothing is tracked until SYNAPSEA_PUBLIC_URL is set on the server.
track-opens = Track opens
track-clicks = Track clicks
remove-domain = Remove domain
remove-domain-hint = Mail from it will fail. If you add it again, it gets a new DKIM key to publish.
domain-removed = Domain removed
domain-found-nothing = DNS did not answer for some records, so they were not checked
domain-found-faulty = Checked: a record that the domain needs is missing or wrong
domain-faulty = A record that the domain needs is missing or wrong
domain-faulty-hint = Its mail still goes out, but it may be refused, and bounces may be lost.
purpose-tracking = Host for links
purpose-hint-tracking = Lets the links in your mail carry your own domain.
record-name-in = or, within { $zone }
download-zone = Download the records as a zone file
rotate-dkim = Replace the DKIM key
rotate-dkim-hint = You get a second record to publish. The present key signs until that one is found, so no email goes out unsigned.
dkim-rotating = Now publish the new DKIM record
dkim-next = New key
dkim-next-hint = Publish it beside the present one. It signs as soon as it is found.
dkim-retired = The old record { $name } no longer signs. Mail on its way may still need it, so remove it only after
tracking-subdomain = Subdomain for links
tracking-subdomain-hint = With “links”, they lead to links.{ $domain } and not to this server’s own name.
tracking-host-in-use = Links lead to { $host }.
tracking-host-pending = Links will lead to { $host } once the domain is verified and the CNAME above is found.
tracking-host-needs-certificate = Links will lead to { $host } once this server has a valid certificate for that name.
return-path-label = Another subdomain for bounces
return-path-label-hint = If “bounces” belongs to another provider, name a free one. It cannot be changed later.
dns-missing = There is no { $what } record at { $name }.
dns-doubled = The { $what } record is at { $doubled } and not at { $name }: your DNS host has appended the zone. Give its name as { $short }.
dns-several = There are several { $what } records, and there must be exactly one.
dns-in_quotes = The quotes have become part of the value. Enter it without them.
dns-misspelt = Receivers do not see the record, since it does not begin with { $start }.
dns-other_key = The record holds another key, or only a part of this one. Copy the whole value again.
dns-forbidding_tag = The key is right, but a v=, k=, h= or s= tag forbids its use for RSA-SHA256 mail.
dns-relay_not_allowed = The record does not allow the relay. Add include:{ $include } to it.
dns-only_this_host = The record allows only this server, but mail leaves through { $relay }.
dns-address_not_allowed = The record does not allow mail from { $ip }.
dns-broken_spf = The record has a syntax error, a broken include or more than 10 DNS lookups.
dns-no_address = { $name } has no A record. Publish one, or set SYNAPSEA_PUBLIC_IPS.
dns-bounces_elsewhere = Bounces would go to “{ $host }” and not to { $ours }.
dns-no_policy = The record needs p=none, p=quarantine or p=reject.
dns-points_elsewhere = It points at { $host } and not at { $ours }.
dns-unavailable = DNS did not answer ({ $detail }), so nothing was learnt.
problem-subdomain = Write one word of letters, digits and hyphens. It must differ from the other subdomain, and from this server’s own names.

## The stop-list

stop-list-hint = No mail goes to these addresses.
address = Address
address-or-domain = An address, its start, or a domain
cause = Origin
any-cause = Any origin
origin-bounce = Bounce
origin-complaint = Complaint
origin-manual = Manual
origin-unsubscribe = Unsubscribe
evidence = Evidence
see-email = View email
scope-lists = List mail only
scope-list = Only the list “{ $list }”
no-addresses = The stop-list is empty
no-addresses-hint = Dead addresses and complaints land here by themselves. If you are moving from another service, import its list.
no-such-addresses-hint = Search by the start of an address, or by a whole domain.
add-address = Add address
add-address-hint = It gets no mail until you remove it.
address-added = The address is now on the stop-list
address-already-listed = The address was on the stop-list already
unlist = Remove
remove-address-question = Let mail go to { $address } again?
addresses-removed =
    { $count ->
        [0] No addresses matched
        [one] { $count } address removed from the stop-list
       *[other] { $count } addresses removed from the stop-list
    }
remove-bounces = Remove a domain’s bounces
remove-bounces-hint = For when a provider has wrongly said that live mailboxes do not exist. Complaints, unsubscribes and manual entries stay.
import-addresses = Import from a file
import-hint = A plain list, another service’s CSV export, or a workbook. Each row keeps its origin and date. Nothing is stored until you have seen the preview.
file = File
column = Column
sheet = Sheet
found-by-itself = Found by itself
usual-cause = Origin, where a row has none
usual-list = List, for unsubscribes
all-lists = All lists
preview-import = Preview
stops-bounce = no mail at all
stops-complaint = no mail at all
stops-manual = no mail at all
stops-unsubscribe = no list mail; receipts and codes still go
import-count =
    { $count ->
        [one] Import { $count } new address
       *[other] Import { $count } new addresses
    }
addresses-imported =
    { $count ->
        [0] The file had no new addresses
        [one] { $count } address imported
       *[other] { $count } addresses imported
    }
already-listed = Already on the list: { $count }
rows-skipped = Rows skipped: { $count }
row-number = Row { $line }
more-rows-skipped = The API’s dry_run=true names the rest.
export = Export as CSV
reports = Unmatched reports
reports-hint = Bounces and complaints that matched none of your emails, and so changed nothing. Received so far: { $count }.
no-reports = No unmatched reports
no-reports-hint = There is nothing to do here. Reports that do match appear in their email’s timeline.
verdict-bounced = Bounce
verdict-rejected = Rejection
verdict-deferred = Delay
verdict-expired = Out of time
verdict-complained = Complaint
verdict-delivered = Delivery
verdict-none = Not a report
address-now-manual = The address was listed for a bounce or for a time. Now it is blocked by hand, until you remove it
email-not-kept = The email is no longer kept
export-found = Export what is found
download-report = Download the message
report-cut = Only its first 64 KB were kept.
problem-which-column = Several columns hold addresses: { $name }. Name one in “Column”.
problem-no-such-column = There is no such column. Write the name or number of one of these: { $name }.
problem-which-sheet = Several sheets hold addresses: { $name }. Name one in “Sheet”.
problem-no-such-sheet = There is no such sheet. Write one of these: { $name }.
problem-long-row = Row { $name } is longer than 1 MB. Look for a quote that is never closed.
problem-workbook = The workbook is damaged, has a password or is too large. Save it as CSV.
problem-no-addresses = The first rows hold no email address. Choose a list with one address on a line, a CSV file or a workbook.
skip-open_quote = A quote that opens here takes in the rows below. Remove it.
skip-above_header = The address stands above the header.
skip-several_in_row = The row holds several addresses. Give each its own line.
skip-several_in_cell = The cell holds several addresses. Give each its own line.
skip-empty_cell = Column { $column } is empty.
skip-no_address = { $text } is not an email address.
skip-passing_failure = { $text } is a passing failure, and no ground for listing.
skip-no_failure = { $text } is no ground for listing.
skip-simulated = The simulator’s addresses are never stop-listed.
skip-bad_list = The list’s name cannot be used.
skip-lapsed = The entry has lapsed.
skip-bad_expiry = { $text } is not a time such as 2026-04-24T10:15:32Z.

## Statistics

stats-hint = Each recipient counts once, on the day that their email was accepted ({ $zone }).
grouping = Grouping
by-day = By day
by-tag = By first tag
by-domain = By sender’s domain
by-provider = By provider
by-route = By route
by-project = By project
show-statistics = Show
group-none = (none)
group-other = (others)
rate-of = { $rate } of { $count }
of-recipients =
    { $count ->
        [one] of { $count } recipient
       *[other] of { $count } recipients
    }
rates-hint = Rates are of those attempted. A number opens its recipients, for as long as their emails are kept.
legacy-hint = This includes mail that version 0.1 had already removed. For it, events are counted instead of recipients.
other-period-hint = Choose other dates.

## For support, and changes of state

content-hidden = The content is hidden
content-hidden-hint = Your role shows what became of an email, but not what it says.
event-project = A project was paused, resumed or deleted
event-domain = A domain’s status changed
