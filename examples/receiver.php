<?php

// A webhook receiver in plain PHP.
//
//   SYNAPSEA_WEBHOOK_SECRET=whsec_… php -S 127.0.0.1:3000 receiver.php

declare(strict_types=1);

const TOLERANCE_SECONDS = 300;
const MAX_BODY = 64 * 1024;

/** Takes the bytes as they came: JSON that was parsed and written again has another signature. */
function isAuthentic(string $secret, string $timestamp, string $signature, string $body): bool
{
    return ctype_digit($timestamp)
        && abs(time() - (int) $timestamp) <= TOLERANCE_SECONDS
        && hash_equals('v1=' . hash_hmac('sha256', "$timestamp.$body", $secret), $signature);
}

/**
 * Keeps each recipient's newest event, however often and in whatever order events come.
 *
 * @param array{seen: array<string, true>, latest: array<string, array{type: string, sequence: int}>} $state
 * @param array{id: string, type: string, data: array{email_id: string, to: list<string>, sequence: int}} $event
 * @return 'repeat'|'late'|'applied'
 */
function record(array &$state, array $event): string
{
    if (isset($state['seen'][$event['id']])) {
        return 'repeat';
    }
    $state['seen'][$event['id']] = true;
    ['email_id' => $email, 'to' => $addresses, 'sequence' => $sequence] = $event['data'];
    $outcome = 'late';
    foreach ($addresses as $address) {
        if ($sequence > ($state['latest']["$email $address"]['sequence'] ?? 0)) {
            $state['latest']["$email $address"] = ['type' => $event['type'], 'sequence' => $sequence];
            $outcome = 'applied';
        }
    }
    return $outcome;
}

$secret = getenv('SYNAPSEA_WEBHOOK_SECRET') ?: throw new RuntimeException('set SYNAPSEA_WEBHOOK_SECRET');
$body = (string) file_get_contents('php://input', length: MAX_BODY);
$timestamp = $_SERVER['HTTP_X_SYNAPSEA_TIMESTAMP'] ?? '';
// During a rotation, a 401 makes Synapsea try the other secret at once.
if (!isAuthentic($secret, $timestamp, $_SERVER['HTTP_X_SYNAPSEA_SIGNATURE'] ?? '', $body)) {
    http_response_code(401);
    exit('wrong signature or timestamp');
}
$event = json_decode($body, true, flags: JSON_THROW_ON_ERROR);

// PHP forgets everything between requests, so a locked file stands in for your database and its transaction.
$file = new SplFileObject(sys_get_temp_dir() . '/synapsea-receiver.json', 'c+');
$file->flock(LOCK_EX);
$state = json_decode($file->fgets(), true) ?? ['seen' => [], 'latest' => []];
$outcome = record($state, $event);
$file->rewind();
$file->ftruncate(0);
$file->fwrite(json_encode($state, JSON_THROW_ON_ERROR));
$file->flock(LOCK_UN);

error_log("$outcome {$event['id']} {$event['type']}");
echo $outcome;
