// Lowtide on Container Apps, with a private PostgreSQL and an identity that reads the subscription.

@description('The start of each resource\'s name.')
@maxLength(20)
param name string = 'lowtide'

param location string = resourceGroup().location

@description('The name of the container registry that holds the image.')
param registryName string

param registryResourceGroup string = resourceGroup().name

@description('The repository and tag in that registry.')
param image string = 'lowtide:0.2.0'

@description('Encrypts the credentials of sources. Keep it: every later deployment needs the same.')
@secure()
@minLength(50)
param secretKey string

@description('Must hold three of: upper case, lower case, digits, symbols.')
@secure()
@minLength(16)
param postgresPassword string

@description('The address that people open, if you bind a domain of your own.')
param siteUrl string = ''

@description('Subscriptions whose container apps the identity may read.')
param watchedSubscriptions string[] = [subscription().subscriptionId]

@description('Other environment variables, by name.')
param settings object = {}

@description('Other environment variables that are secret, such as EMAIL_URL.')
@secure()
param secretSettings object = {}

param workerReplicas int = 1

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: name
  location: location
}

module reading 'monitoring-reader.bicep' = [
  for id in watchedSubscriptions: {
    name: '${name}-reads-${uniqueString(resourceGroup().id)}'
    scope: subscription(id)
    params: { principalId: identity.properties.principalId }
  }
]

module pulling 'registry-pull.bicep' = {
  name: '${name}-pulls'
  scope: resourceGroup(registryResourceGroup)
  params: { registryName: registryName, principalId: identity.properties.principalId }
}

module services 'services.bicep' = {
  name: '${name}-services'
  params: {
    name: name
    location: location
    postgresPassword: postgresPassword
    redisPassword: redisPassword
  }
}

var redisPassword = guid(postgresPassword, 'redis')
var postgresLogin = 'lowtide:${uriComponent(postgresPassword)}'
var url = empty(siteUrl) ? 'https://${name}-web.${services.outputs.domain}' : siteUrl

var variables = union(
  {
    LOWTIDE_SITE_URL: url
    LOWTIDE_PORT: 8000
    AZURE_CLIENT_ID: identity.properties.clientId // Picks this identity for DefaultAzureCredential.
  },
  settings
)
var secrets = union(secretSettings, {
  LOWTIDE_SECRET_KEY: secretKey
  DATABASE_URL: 'postgresql://${postgresLogin}@${services.outputs.postgresHost}/lowtide?sslmode=require'
  REDIS_URL: 'redis://:${redisPassword}@${services.outputs.redisHost}:6379/0'
})

func secretName(variable string) string => toLower(replace(variable, '_', '-'))

// Container Apps cannot run a command as a probe, so only the web app has any.
var webProbes = [
  { type: 'Startup', httpGet: { path: '/healthz', port: 8000 }, periodSeconds: 30, failureThreshold: 10, timeoutSeconds: 10 }
  { type: 'Liveness', httpGet: { path: '/healthz', port: 8000 }, periodSeconds: 30, timeoutSeconds: 10 }
  { type: 'Readiness', httpGet: { path: '/readyz', port: 8000 }, timeoutSeconds: 10 }
]
var processes = [
  { name: 'web', cpu: '1', memory: '2Gi', replicas: 1 }
  { name: 'worker', cpu: '1', memory: '2Gi', replicas: workerReplicas }
  { name: 'scheduler', cpu: '0.25', memory: '0.5Gi', replicas: 1 }
]

resource apps 'Microsoft.App/containerApps@2024-03-01' = [
  for process in processes: {
    name: '${name}-${process.name}'
    location: location
    identity: { type: 'UserAssigned', userAssignedIdentities: { '${identity.id}': {} } }
    properties: {
      environmentId: services.outputs.environmentId
      workloadProfileName: 'Consumption'
      configuration: {
        ingress: process.name == 'web' ? { external: true, targetPort: 8000 } : null
        registries: [{ server: pulling.outputs.server, identity: identity.id }]
        secrets: map(items(secrets), one => { name: secretName(one.key), value: one.value })
      }
      template: {
        containers: [
          {
            name: process.name
            image: '${pulling.outputs.server}/${image}'
            args: ['serve', '--only', process.name, '--host', '0.0.0.0']
            env: concat(
              map(items(variables), one => { name: one.key, value: string(one.value) }),
              map(items(secrets), one => { name: one.key, secretRef: secretName(one.key) })
            )
            resources: { cpu: json(process.cpu), memory: process.memory }
            probes: process.name == 'web' ? webProbes : []
          }
        ]
        scale: { minReplicas: process.replicas, maxReplicas: process.replicas }
      }
    }
  }
]

output siteUrl string = url
output principalId string = identity.properties.principalId
