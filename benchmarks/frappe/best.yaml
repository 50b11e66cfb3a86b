name: frappe-best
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
model: {preset: DeepFM, embedding_dim: 32, dropout: 0.1, batch_norm: true}
train: {optimizer: adam, learning_rate: 0.01, l2: 0.0014, averaging: 0.9, monitor: auc, epochs: 15, oov_rate: 0}
