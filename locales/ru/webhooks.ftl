## Webhooks

webhooks-hint = Подписанные события о каждом письме. Если ваш сервер не ответит, мы повторим.
webhook = Вебхук
endpoint = Эндпоинт
add-endpoint = Добавить эндпоинт
no-endpoints = Эндпоинтов пока нет
no-endpoints-hint = Укажите URL своего приложения, и оно будет узнавать о доставке, возвратах, жалобах, открытиях и кликах.
endpoint-url-hint = Каждое событие придёт сюда POST-запросом с телом в JSON.
events = События
event = Событие
any-event = Любое событие
event-types =
    { $count ->
        [one] { $count } тип событий
        [few] { $count } типа событий
       *[many] { $count } типов событий
    }
event-sent = Передано серверу
event-delivered = Сервер принял письмо
event-bounced = Возврат: адреса не существует
event-rejected = Отклонено: адрес не удаляйте
event-complained = Жалоба на спам
event-opened = Письмо открыто
event-clicked = Клик по ссылке
event-failed = Отправить не удалось
event-deferred = Отложено до повтора
event-suppressed = Пропущено: адрес в стоп-листе
event-unsubscribed = Отписка от рассылки
condition = Состояние
condition-unused = Запросов не было
condition-healthy = Работает
condition-failing = Есть ошибки
condition-down = Не работает
condition-paused = На паузе
trouble-failing = Эндпоинт не принимает запросы, мы их повторяем
trouble-down = Эндпоинт не работает, у части событий закончились попытки
failing-since = Ошибки начались
has-failed-hint = Попытки закончились, но события сохранены, и их можно отправить снова.
requests-today = Запросов за сутки
success-rate = Успешных за сутки
response-time = Время ответа
backlog = В очереди
last-success = Последний успех
endpoint-added = Эндпоинт добавлен. Сохраните секрет для подписи
secret-rotated = Вот новый секрет для подписи. Сохраните его
secret-hint = Он показывается только один раз. Передайте его обработчику в SYNAPSEA_WEBHOOK_SECRET и проверяйте подпись каждого запроса, как в примере.
receiver-example = Пример обработчика
receiver-hint = Проверяйте подпись по исходному телу запроса и отвечайте кодом 2xx. Событие может прийти дважды, поэтому пропускайте уже знакомые id.
manage = Управление
edit-endpoint = Изменить эндпоинт
event-format = Формат событий
format-resend = Как у Resend — для обработчика, написанного под него
response-cut = Это только начало ответа.
custom-headers = Свои заголовки
custom-headers-hint = По одному в строке: «Name: value». Сохранённые значения скрыты; оставьте «(hidden)», чтобы их не менять. При смене хоста их нужно ввести заново.
max-concurrency = Запросов одновременно
rate-limit = Запросов в секунду
automatic = Автоматически
unlimited = Без ограничений
pause = Приостановить
resume = Возобновить
endpoint-paused = Эндпоинт на паузе
endpoint-paused-hint = События копятся в очереди, попытки не расходуются.
endpoint-resumed = Отправка возобновлена
rotate-secret = Сменить секрет
rotate = Сменить
rotate-hint = Вы получите новый секрет. Старый проработает ещё 24 часа, так что обработчик можно обновить, не потеряв ни одного события.
secret-leaked = Старый секрет утёк: отключить его сразу
old-secret-until = Прежний секрет тоже действует до
send-test = Отправить тест
send-test-hint = Вымышленное событие с настоящей подписью и повторами. В его данных будет "test": true.
test-queued = Тестовое событие отправляется
test = тест
test-event = Нет: это тестовое событие
recover = Повторить недоставленные
recover-hint = События, у которых закончились попытки, вернутся в очередь с прежними id и свежими подписями.
recover-since = Недоставленные начиная с
recover-since-hint = Оставьте поле пустым, чтобы повторить все.
recovered =
    { $count ->
        [0] За это время недоставленных событий нет
        [one] { $count } событие снова в очереди
        [few] { $count } события снова в очереди
       *[many] { $count } событий снова в очереди
    }
remove-endpoint = Удалить эндпоинт
remove-endpoint-hint = Вместе с ним пропадут история запросов и события в очереди. Если нужен только перерыв, приостановите его.
endpoint-removed = Эндпоинт удалён
request-history = История запросов
live = Обновляется автоматически
no-requests = Запросов пока не было
no-requests-hint = Они появятся, как только с письмами что-нибудь произойдёт. Чтобы проверить обработчик, отправьте тестовое событие.
no-such-requests-hint = Ищите по полному адресу или id либо измените фильтры.
delivery-pending = В очереди
delivery-retrying = Ждёт повтора
delivery-delivered = Доставлен
delivery-failed = Не доставлен
answer = Ответ
no-answer = Нет ответа
attempts = Попытки
attempt-number = Попытка { $number }
next-attempt = Следующая попытка
after-resuming = После снятия паузы
no-retries-left = Не будет: попытки закончились
no-attempts = Попыток пока не было
no-attempts-hint = Событие в очереди. Страница обновится сама.
error = Ошибка
response-body = Тело ответа
empty-body = Пустое
request-headers = Заголовки запроса
request-body = Тело запроса
body-readable = Для чтения
body-exact = Байт в байт
copy-as-curl = Скопировать как curl
curl-hint = То же тело со свежей подписью, она действует пять минут. Значение своего заголовка берётся из переменной вида HEADER_AUTHORIZATION
retry-now = Повторить сейчас
resend = Отправить снова
retry-queued = Отправляем снова
retry-waits = Запрос уйдёт после снятия паузы

## Why a request has failed

condition-behind = Есть недоставленные
trouble-behind = Эндпоинт работает, но часть событий до него так и не дошла
failed-events =
    { $count ->
        [one] { $count } событие так и не доставлено
        [few] { $count } события так и не доставлены
       *[many] { $count } событий так и не доставлено
    }
failed-events-at-least = Не доставлено событий: не меньше { $count }
recipient-or-event = Получатель, id события или письма
retry-needless = Событие уже отправляется или ждёт своей очереди
waits-on-hold = Событие уйдёт, когда сервер запустят без --hold
request-status = Получен ответ { $code }.
request-redirected = Получено перенаправление на { $target }. Мы по ним не переходим, поэтому укажите конечный URL.
request-private_address = { $ip } — не публичный адрес. Чтобы разрешить его, добавьте диапазон в SYNAPSEA_ALLOW_NETWORKS.
request-name_not_found = Имя { $name } не найдено в DNS.
request-dns_failed = DNS не ответил.
request-refused = Соединение отклонено: этот порт никто не слушает.
request-timed_out = Ответа не было { $seconds } с.
request-closed = Соединение закрылось раньше, чем пришёл полный ответ.
request-malformed = Ответ не соответствует HTTP/1.1.
request-certificate_expired = Срок действия сертификата истёк.
request-certificate_for_another = Сертификат выдан на другое имя, или в нём нет subjectAltName.
request-certificate_untrusted = Сертификат самоподписанный, без цепочки или от неизвестного центра. Свой сертификат добавьте в SYNAPSEA_EXTRA_CA.
request-no_tls = На этом порту сервер не поддерживает TLS.
request-other = Запрос не удался: { $detail }
