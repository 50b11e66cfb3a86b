name: frappe-xDeepFM
data: {train: train.csv.gz, validation: validation.csv.gz, test: test.csv.gz, label: label}
fields:
  user: &token {kind: categorical, min_count: 1}
  item: *token
  daytime: *token
  weekday: *token
  isweekend: *token
  homework: *token
  cost: *token
  weather: *token
  country: *token
  city: *token
model: {preset: xDeepFM, embedding_dim: 10, dropout: 0.1, batch_norm: true, cin_units: [64]}
train: {optimizer: adam, learning_rate: 0.017, l2: 0.0017, averaging: 0.9, monitor: auc, epochs: 15, oov_rate: 0}
